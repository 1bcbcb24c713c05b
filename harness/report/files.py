"""The reports that stand beside a run's evidence."""

from pathlib import Path

from harness.model.errors import Refused
from harness.model.result import Result
from harness.report.junit import junit
from harness.report.markdown import summary
from harness.report.page import page
from harness.store.directory import remove_reports
from harness.store.layout import JUNIT, PAGE, REPORTS, RESULT, SUMMARY
from harness.store.ownership import require_ours
from harness.store.results import encode_result
from harness.system.state import write_whole


def write_reports(result: Result, directory: Path) -> None:
    write_whole(directory / SUMMARY, summary(result).encode())
    write_whole(directory / JUNIT, junit(result.scenario, [result]).encode())
    write_whole(directory / PAGE, page(result).encode())
    # Last, so that whoever waits for it finds the others too.
    write_whole(directory / RESULT, encode_result(result))


def make_untracked(directory: Path) -> None:
    if not directory.exists():
        directory.mkdir(parents=True, exist_ok=True)
        (directory / ".gitignore").write_text("*\n")


def make_room(directory: Path, *also: str) -> None:
    """For a standalone command, whose directory may hold anything. Only the harness's own reports go, and `also`."""
    try:
        make_untracked(directory)
        require_ours(directory, (*REPORTS, *also), "--results-dir")
        for name in also:
            (directory / name).unlink(missing_ok=True)
        remove_reports(directory)
    except OSError as error:
        raise Refused.at(directory, f"cannot be used for results: {error.strerror}; choose another") from None
