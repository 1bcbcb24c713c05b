"""What a command tells GitHub Actions: annotations, log groups, the step summary and outputs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.model.errors import Problem
from harness.model.result import Result
from harness.model.scenario import PHASES
from harness.report.blocks import red_tests
from harness.report.columns import printable
from harness.report.markdown import MAX_BYTES
from harness.store.layout import LIVE_LOGS, LOGS

_MAX_ANNOTATIONS = 10
_GROUP_BYTES = 64 << 10


def active() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def inert(text: str) -> str:
    """The runner obeys `##[...]` anywhere in a line, so a prefix would not do."""
    if not active() or ("::" not in text and "##[" not in text):
        return text
    token = os.urandom(16).hex()
    return f"::stop-commands::{token}\n{text}\n::{token}::"


def _message(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _message(text).replace(":", "%3A").replace(",", "%2C")


def annotation(problem: Problem, title: str) -> str:
    file = problem.file and os.path.relpath(problem.file, os.environ.get("GITHUB_WORKSPACE", "."))
    properties = {"file": file, "line": problem.line, "title": title}
    given = ",".join(f"{key}={_property(str(value))}" for key, value in properties.items() if value)
    return f"::error {given}::{_message(problem.message[:3000])}"


def annotations(result: Result) -> Iterator[str]:
    red = red_tests(result)
    if not result.passed and (not red or result.troubles or (result.oracle and not result.oracle.passed)):
        yield annotation(Problem(result.reason, result.file), f"{result.scenario} {result.status}")
    for test in red[: _MAX_ANNOTATIONS - 1]:
        yield annotation(Problem(test.cause, test.file, test.line), f"{test.test_name} {test.status}")


def log_groups(name: str, directory: Path) -> Iterator[str]:
    logs = directory / (LIVE_LOGS if (directory / LIVE_LOGS).is_dir() else LOGS)
    for log in (*(logs / f"{phase}.log" for phase in PHASES), *sorted((logs / "services").glob("*"))):
        with suppress(OSError), log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _GROUP_BYTES))
            if text := printable(file.read().decode(errors="replace")).rstrip():
                yield f"::group::{_message(f'{name}: {log.relative_to(logs)}')}\n{inert(text)}\n::endgroup::"


def add_summary(markdown: str) -> None:
    """Several runs in one step share the limit. One that no longer fits leaves its first lines."""
    if active() and (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        with open(name, "ab") as file:
            for part in (markdown, "\n\n".join(markdown.split("\n\n")[:2])):
                if file.tell() + len(part.encode()) < (MAX_BYTES if part is markdown else 1_000_000):
                    file.write(part.encode() + b"\n\n")
                    break


def set_outputs(**outputs: str) -> None:
    if active() and (name := os.environ.get("GITHUB_OUTPUT")):
        delimiter = os.urandom(16).hex()
        with open(name, "a", encoding="utf-8") as file:
            file.writelines(f"{key}<<{delimiter}\n{value}\n{delimiter}\n" for key, value in outputs.items())
