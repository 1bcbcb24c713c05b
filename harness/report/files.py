"""The reports that stand beside a run's evidence."""

from pathlib import Path

from harness.model.errors import Refused
from harness.model.result import Result
from harness.report.junit import junit
from harness.report.markdown import summary
from harness.report.page import page
from harness.store.directory import remove_reports
from harness.store.layout import JUNIT, MARKER, PAGE, REPORTS, RESULT, SUMMARY
from harness.store.results import encode_result, read_result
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


def make_room(directory: Path) -> None:
    """For a standalone command, whose directory may hold anything. Only the harness's own reports go."""
    try:
        make_untracked(directory)
        present = [name for name in REPORTS if (directory / name).exists()]
        if present and not (directory / MARKER).exists():
            try:
                read_result(directory / RESULT)
            except Refused:
                remedy = "move it, or choose another --results-dir"
                raise Refused.at(
                    directory / present[0], f"is not the harness's, and would be replaced; {remedy}"
                ) from None
        remove_reports(directory)
    except OSError as error:
        raise Refused.at(directory, f"cannot be used for results: {error.strerror}; choose another") from None
