"""A result as plain text: for a terminal, a CI log, pytest and JUnit."""

from collections.abc import Iterable
from textwrap import indent

from harness.model.result import Result
from harness.report.blocks import Block, explanation, remarks, verdict_line
from harness.report.columns import columns, printable


def _set(block: Block) -> str:
    if block.kind == "heading":
        return f"\n{block.content}"
    if block.kind == "list":
        return "\n".join(f"  - {line}" for line in block.content)
    if block.kind == "table":
        return indent(columns(block.content), "  ")
    if block.kind == "code":
        return (f"  {block.title}:\n" if block.title else "") + indent(block.content, "  | ", lambda _: True)
    return indent(block.content, "  ")


def render_blocks(blocks: Iterable[Block]) -> str:
    return printable("\n".join(map(_set, blocks))).strip("\n")


def details(result: Result) -> str:
    """All of it for a red run, since a CI log may be all that its reader has."""
    mutated = result.oracle and result.oracle.mutations
    return (
        render_blocks(explanation(result))
        if mutated or not result.passed
        else printable("\n".join(f"note: {line}" for line in remarks(result)))
    )


def account(result: Result) -> str:
    return f"{printable(verdict_line(result))}\n\n{details(result)}".strip()
