"""Verdicts and data go to stdout; progress and refusals to stderr."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from harness.matching.json import pretty
from harness.model.errors import Problem, Refused, RunError
from harness.model.result import EXIT_CODES, EXIT_REFUSED, Result
from harness.report import actions, markdown, text
from harness.report.columns import printable
from harness.system.paths import shown

COLOURS = {"passed": "green", "failed": "red", "error": "yellow"}


def say(message: str, *, err: bool = False) -> None:
    click.echo(actions.inert(printable(message)), err=err)


def print_json(data: Any) -> None:
    # Only a string can hold ##[, and the Actions runner would obey it there too.
    click.echo(pretty(data).replace(b"##[", b"#\\u0023["))


def print_problems(problems: Sequence[Problem], title: str, *, err: bool) -> None:
    for problem in problems[:200]:
        say(str(problem._replace(file=problem.file and shown(problem.file))), err=err)
    if problems[200:]:
        say(f"and {len(problems) - 200} more", err=err)
    for problem in problems[:10] if actions.active() else ():
        click.echo(actions.annotation(problem, title), err=True)


def give_up(error: Exception) -> int:
    """Says why, and returns the exit code. A bug keeps its traceback, and must not exit as a failed test does."""
    if isinstance(error, Refused):
        print_problems(error.problems, "refused", err=True)
        return EXIT_REFUSED
    from harness.lifecycle.troubles import trouble_from

    trouble = trouble_from(error, None)
    say(f"{trouble.detail}\nerror: {trouble.message}".strip(), err=True)
    if isinstance(error, RunError) and actions.active():
        click.echo(actions.annotation(Problem(trouble.message), "error"), err=True)
    return EXIT_CODES["error"]


def print_result(result: Result, directory: Path | None, *, name: str | None = None, err: bool = False) -> None:
    """With `err`, stdout is left to data."""
    name = name or result.scenario
    if actions.active():
        groups = actions.log_groups(name, directory) if directory and result.phases else ()
        for command in (*groups, *actions.annotations(result)):
            click.echo(command, err=True)
        actions.add_summary(markdown.summary(result))
        actions.set_outputs(status=result.status, reason=result.reason, results=str(directory or ""))
    if details := text.details(result):
        say(details if result.passed else f"{details}\n", err=err)
    status = click.style(result.status.upper(), fg=COLOURS[result.status], bold=True)
    click.echo(actions.inert(f"{status} {printable(f'{name}: {result.reason}')}"), err=err)
    if directory:
        say(f"Evidence: {shown(directory)}", err=err)


def end_with(result: Result, directory: Path | str | None, *, as_json: bool) -> None:
    print_result(result, Path(directory) if directory else None, err=as_json)
    if as_json:
        print_json(result)
    sys.exit(result.exit_code)
