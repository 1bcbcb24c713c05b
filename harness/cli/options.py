"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])

repo_root = click.option("--repo-root", metavar="DIR", help="The repository. By default, the one that you are in.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print data as JSON.")
POSITIVE = click.IntRange(min=1)


def duration(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    from harness.model.base import Invalid, parse_duration

    try:
        days = text[:-1] if text and text.endswith("d") else ""
        return None if text is None else int(days) * 86400 if days.isdigit() else parse_duration(text)
    except Invalid as fault:
        raise click.BadParameter(str(fault)) from None


def _shard(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise click.BadParameter("write I/N, with I from 1 to N, such as 2/4")
    return int(index), int(count)


def selecting(command: Function) -> Function:
    """Gives the command the fields of a Selection."""
    for option in (
        click.option("--shard", metavar="I/N", callback=_shard, help="Only the I-th of N shares."),
        click.option("--changed-since", metavar="REF", help="Only those that the changes since a git ref affect."),
        click.option("--all", "everything", is_flag=True, help="Every scenario."),
        click.option("--tag", "tags", multiple=True, metavar="TAG", help="Those with this tag."),
        click.option("--suite", "suites", multiple=True, metavar="NAME", help="Those of this suite."),
    ):
        command = option(command)
    return command
