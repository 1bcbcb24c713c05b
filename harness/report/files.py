"""The reports that stand beside a run's evidence."""

from pathlib import Path

from harness.model.result import Result
from harness.report.junit import junit
from harness.report.markdown import summary
from harness.report.page import page
from harness.store.layout import JUNIT, PAGE, REPORTS, RESULT, SUMMARY
from harness.store.results import encode_result
from harness.system.state import write_whole


def write_reports(result: Result, directory: Path) -> None:
    write_whole(directory / SUMMARY, summary(result).encode())
    write_whole(directory / JUNIT, junit(result.scenario, [result]).encode())
    write_whole(directory / PAGE, page(result).encode())
    # Last, so that whoever waits for it finds the others too.
    write_whole(directory / RESULT, encode_result(result))


def remove_reports(directory: Path) -> None:
    for name in REPORTS:
        (directory / name).unlink(missing_ok=True)
