"""History, for reading."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from harness.matching.json import decode, pretty
from harness.model.base import format_duration
from harness.model.result import Result, TestExecution, TestSuiteExecution
from harness.report import blocks, text
from harness.report.columns import columns
from harness.store.history import Entry, Query, Repository, Trend


def listed(entry: Entry) -> dict[str, Any]:
    return {key: value for key, value in asdict(entry).items() if key not in ("body", "pid")}


def entries_table(entries: Sequence[Entry]) -> str:
    rows = [
        [
            e.id[:12],
            time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(e.started_at)),
            e.kind,
            e.name,
            e.status,
            format_duration(e.seconds),
            e.reason.partition("\n")[0][:100],
        ]
        for e in entries
    ]
    return (
        columns([["id", "started", "kind", "name", "status", "time", "reason"], *rows])
        if rows
        else "nothing is recorded"
    )


def trends_table(found: Sequence[Trend]) -> str:
    rows = [
        [
            t.kind,
            t.name,
            str(t.runs),
            f"{t.passed * 100 // t.runs}%",
            "flaky" if t.flaky else "",
            *map(format_duration, (t.median_seconds, t.longest_seconds)),
        ]
        for t in found
    ]
    return columns([["kind", "name", "runs", "passed", "", "median", "longest"], *rows]) if rows else "there are none"


def whole(repository: Repository, entry: Entry) -> Any:
    """A run's Tests and suites are entries of their own, and are put back here."""
    if entry.body == b"null":
        return entry
    if entry.kind == "test":
        return msgspec.json.decode(entry.body, type=TestExecution)
    if entry.kind not in ("scenario", "run"):
        return decode(entry.body)
    parts = [
        part for part in reversed(repository.list(Query(("test", "testsuite"), run=entry.id))) if part.body != b"null"
    ]
    tests = [msgspec.json.decode(part.body, type=TestExecution) for part in parts if part.kind == "test"]
    suites = [msgspec.json.decode(part.body, type=TestSuiteExecution) for part in parts if part.kind == "testsuite"]
    return replace(msgspec.json.decode(entry.body, type=Result), tests=tests, suites=suites)


def described(content: Any) -> str:
    if isinstance(content, Entry):
        return entries_table([content])
    if isinstance(content, Result):
        return f"{blocks.verdict_line(content)}\n\n{text.render_blocks(blocks.explanation(content))}"
    if isinstance(content, TestExecution):
        return text.render_blocks(blocks.test_blocks(content))
    return pretty(content).decode()
