"""report.html: one offline file, with no script in it."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from harness.model.base import format_duration
from harness.model.result import Result, TestExecution
from harness.report import blocks, pictures
from harness.report.blocks import Block
from harness.report.markup import Child, Markup, joined, tag

_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)


def _cell(text: str) -> Markup:
    return tag("td", text, class_=f"status {text}" if text in ("passed", "failed", "error") else None)


def _set(block: Block) -> Markup:
    if block.kind == "heading":
        return tag("h2", block.content)
    if block.kind == "list":
        return tag("ul", (tag("li", line) for line in block.content))
    if block.kind == "table":
        header, *rows = block.content
        return tag(
            "table", tag("tr", (tag("th", cell) for cell in header)), (tag("tr", map(_cell, row)) for row in rows)
        )
    if block.kind == "code":
        return joined([tag("h3", block.title) if block.title else None, tag("pre", block.content)])
    return tag("p", block.content)


def render_blocks(given: Iterable[Block]) -> list[Markup]:
    return list(map(_set, given))


def banner(name: str, status: str, reason: str, aside: str = "") -> Markup:
    heading = tag("h1", tag("span", status, class_="verdict"), name)
    return tag("header", heading, tag("p", reason[:4000]), tag("small", aside) if aside else None, class_=status)


def _test(test: TestExecution) -> Iterator[Child]:
    yield render_blocks(blocks.test_heading(test))
    for deviation in test.deviations[:15]:
        yield tag("p", deviation.message, class_="deviation")
        yield pictures.diff(deviation)
    yield render_blocks(blocks.test_evidence(test))


def body(result: Result) -> Iterator[Child]:
    when = datetime.fromtimestamp(result.started_at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC") if result.started_at else ""
    aside = " \N{MIDDLE DOT} ".join(filter(None, [when, format_duration(result.seconds), result.id]))
    yield banner(result.scenario, result.status, result.reason, aside)
    yield render_blocks(blocks.trouble_blocks(result))
    if lanes := list(pictures.timeline(result)):
        yield [tag("h2", "Timeline"), lanes]
    if result.oracle:
        if result.oracle.sink.strips:
            yield [tag("h2", "Events of each source"), pictures.strips(result.oracle.sink.strips, result.faults)]
        yield render_blocks(blocks.oracle_blocks(result.oracle))
    yield map(_test, blocks.red_tests(result)[: blocks.MAX_RED_TESTS])
    yield render_blocks(blocks.overview_blocks(result))
    yield render_blocks(blocks.service_blocks(result, logs=True))


def document(title: str, content: Child) -> str:
    style = Markup(Path(__file__).with_name("page.css").read_text())
    head = tag("head", Markup(_HEAD), tag("title", title), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, tag('body', tag('main', content)), lang='en')}\n"


def page(result: Result) -> str:
    return document(f"{result.scenario}: {result.status}", body(result))
