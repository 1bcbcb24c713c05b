"""Many results as one report."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from harness.matching.json import pretty
from harness.model.base import format_duration, plural
from harness.model.errors import Refused
from harness.model.result import SCHEMA_VERSION, Result, Status, Trouble, worst
from harness.model.verdict import conclude
from harness.report import markdown, page
from harness.report.blocks import Block, table
from harness.report.files import make_untracked
from harness.report.junit import junit
from harness.report.markup import tag
from harness.store.directory import own_files, read_marker
from harness.store.layout import JUNIT, MARKER, MERGED, PAGE, RESULT, SUMMARY
from harness.store.ownership import require_ours
from harness.store.results import read_result


class Report(Struct, frozen=True, kw_only=True):
    """`skipped` are the scenarios that a change did not affect."""

    schema_version: int = SCHEMA_VERSION
    name: str
    status: Status
    passed: bool
    reason: str
    skipped: list[str]
    results: list[Result]


def absent(name: str, why: str) -> Result:
    return conclude(Result(scenario=name, troubles=[Trouble(why)]))


def _result_files(directory: Path) -> Iterator[Path]:
    """Not those that a run made inside its own directory, such as an earlier round's, or a service's of that name."""
    theirs: set[Path] = set()
    for folder, _, names in os.walk(directory):
        file, marker = Path(folder, RESULT), read_marker(Path(folder))
        is_wanted = file not in theirs and Path(folder, MARKER) not in theirs and (RESULT in names or MARKER in names)
        if MARKER in names:
            theirs.update(
                own_files(Path(folder)) if marker.made is None else (Path(folder, name) for name in marker.made)
            )
        if is_wanted and not (marker.superseded and RESULT not in names):
            yield file


def gather(directories: Sequence[Path], expected: Sequence[str] | None = None) -> list[Result]:
    """At any depth, as artifacts are downloaded. Unless the `expected` are known, each directory must have one."""
    results, seen = [], set()
    for directory in directories:
        files = [directory] if directory.is_file() else sorted(_result_files(directory))
        if not files and expected is None:
            results.append(absent(str(directory), f"there is no {RESULT} in {directory}"))
        for file in (file for file in files if file.resolve() not in seen):
            seen.add(file.resolve())
            try:
                results.append(read_result(file))
            except Refused as refusal:
                results.append(absent(file.parent.name, str(refusal)))
    found = {result.scenario for result in results}
    return results + [absent(name, "left no result") for name in expected or () if name not in found]


def merge(name: str, results: Sequence[Result], skipped: Sequence[str] = ()) -> Report:
    status = worst(result.status for result in results)
    red = [f"{result.scenario} ({result.status})" for result in results if result.status != "passed"]
    reason = f"{len(results) - len(red)} of {plural(len(results), 'run')} passed"
    reason += f"; not {', '.join(red[:10])}{', and more' if red[10:] else ''}" if red else ""
    reason += f"; {plural(len(skipped), 'scenario')} skipped as not affected" if skipped else ""
    if not results and not skipped:
        status, reason = "error", "there is no result, so nothing was checked"
    ordered = sorted(results, key=lambda result: (result.status == "passed", result.scenario))
    return Report(
        name=name, status=status, passed=status == "passed", reason=reason, skipped=list(skipped), results=ordered
    )


def overview(report: Report) -> Block:
    rows = [[r.scenario, r.status, format_duration(r.seconds), r.reason[:300]] for r in report.results]
    rows += [[name, "skipped", "", "not affected by this change"] for name in report.skipped]
    return table(["scenario", "status", "time", "reason"], rows, 1000)


def _sections(report: Report) -> Iterator[str]:
    yield markdown.title(report.name, report.status)
    yield from markdown.render_blocks([Block("text", report.reason), overview(report)])
    for result in report.results:
        if result.status != "passed":
            yield from markdown.sections(result)


def summary(report: Report) -> str:
    return markdown.bounded(_sections(report))


def make_room_for_report(directory: Path) -> None:
    """First of all, so that an older report cannot pass for one that is then refused."""
    if (directory / RESULT).exists():
        raise Refused.at(directory, "holds a run's own reports, which this would replace; choose another --output")
    require_ours(directory, files := (MERGED, SUMMARY, JUNIT, PAGE), "--output")
    for name in files:
        (directory / name).unlink(missing_ok=True)


def write_report(report: Report, directory: Path) -> None:
    make_untracked(directory)
    runs = (
        tag("details", tag("summary", f"{r.scenario}: {r.status}"), page.body(r), open=None if r.passed else "")
        for r in report.results
    )
    content = [page.banner(report.name, report.status, report.reason), page.render_blocks([overview(report)]), runs]
    (directory / PAGE).write_text(page.document(f"{report.name}: {report.status}", content), encoding="utf-8")
    (directory / SUMMARY).write_text(summary(report), encoding="utf-8")
    (directory / JUNIT).write_text(junit(report.name, report.results), encoding="utf-8")
    (directory / MERGED).write_bytes(pretty(report) + b"\n")
