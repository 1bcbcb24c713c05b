"""What there is to say about a result, once, for the terminal, Markdown and the page to set in their own ways."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from harness.matching.json import brief
from harness.model.base import format_duration, plural
from harness.model.result import Judgement, OracleResult, Result, TestExecution

MAX_RED_TESTS = 30
_MAX_ROWS = 40


class Block(NamedTuple):
    """A table's first row is its header. `title` goes with code."""

    kind: Literal["heading", "text", "list", "table", "code"]
    content: Any
    title: str = ""


def table(header: Sequence[str], rows: Sequence[Sequence[object]], limit: int = _MAX_ROWS) -> Block:
    more = [[f"and {len(rows) - limit} more", *[""] * (len(header) - 1)]] if len(rows) > limit else []
    return Block("table", [[str(cell) for cell in row] for row in (header, *rows[:limit], *more)])


def verdict_line(result: Result) -> str:
    return f"{result.scenario} {result.status}: {result.reason}"


def trouble_blocks(result: Result) -> Iterator[Block]:
    for trouble in result.troubles[:10]:
        if trouble.detail or trouble.message not in result.reason:
            yield Block("heading", f"Trouble in {trouble.phase}" if trouble.phase else "Trouble")
            yield Block("text", trouble.message)
        if trouble.detail:
            yield Block("code", trouble.detail)


def oracle_blocks(oracle: OracleResult) -> Iterator[Block]:
    yield from _judgement("The sink", oracle.sink)
    if oracle.source:
        yield from _judgement("The source's log", oracle.source)
    if oracle.mutations:
        yield Block("heading", "Mutations")
        outcomes = ["caught" if m.caught else "tolerated" if m.tolerated else "NOT CAUGHT" for m in oracle.mutations]
        yield table(
            ["change", "field", "outcome"],
            [[m.kind, m.field or "", o] for m, o in zip(oracle.mutations, outcomes, strict=True)],
        )


def _judgement(side: str, judgement: Judgement) -> Iterator[Block]:
    yield Block("heading", f"{side} {'meets' if judgement.passed else 'does not meet'} {judgement.policy}")
    shown = {kind: count for kind, count in judgement.counts.items() if count or kind in ("expected", "actual")}
    yield table([kind.replace("_", " ") for kind in shown], [list(shown.values())])
    lines = [finding.message + (" (tolerated)" if finding.tolerated else "") for finding in judgement.findings]
    if judgement.findings_omitted:
        lines.append(f"and {plural(judgement.findings_omitted, 'more finding')}; the counts above are exact")
    if lines:
        yield Block("list", lines)


def red_tests(result: Result) -> list[TestExecution]:
    return [test for test in result.tests if test.status != "passed"]


def test_heading(test: TestExecution) -> Iterator[Block]:
    step = f" in step {len(test.earlier_steps) + 1}" if test.earlier_steps or test.step else ""
    step += f" ({test.step})" if test.step else ""
    yield Block("heading", f"Test {test.test_name}: {test.status}{step}")
    if test.file:
        yield Block("text", f"{test.file}:{test.line}")
    if test.error:
        yield Block("text", test.error)


def test_evidence(test: TestExecution) -> Iterator[Block]:
    exchange = [f"{name}: {brief(part, 1500)}" for name in ("request", "response") if (part := getattr(test, name))]
    if exchange:
        yield Block("code", "\n".join(exchange))
    if test.calls:
        keys = ("body", "message", "messages", "text", "html")
        sent = [next((c.request[key] for key in keys if c.request.get(key, "") != ""), "") for c in test.calls]
        rows = [
            [c.service_id, c.summary, brief(body) if body != "" else "", c.outcome or ""]
            for c, body in zip(test.calls, sent, strict=True)
        ]
        yield table(["boundary", "call", "content", "answer"], rows, 15)
    for service, lines in (test.logs or {}).items():
        yield Block("code", lines, f"What {service} logged meanwhile")


def test_blocks(test: TestExecution) -> Iterator[Block]:
    yield from test_heading(test)
    if test.deviations:
        yield Block("list", [deviation.message for deviation in test.deviations[:15]])
    yield from test_evidence(test)


def overview_blocks(result: Result) -> Iterator[Block]:
    if result.tests:
        yield Block("heading", "Tests")
        ordered = sorted(result.tests, key=lambda test: test.status == "passed")
        yield table(["test", "status", "time"], [[t.test_name, t.status, format_duration(t.seconds)] for t in ordered])
    if result.suites:
        rows = [[s.testsuite_name, s.status, s.passed, s.failed, s.errors] for s in result.suites]
        yield table(["suite", "status", "passed", "failed", "errors"], rows)
    if result.faults:
        yield Block("heading", "Faults")
        spans = [", ".join(f"seq {a}-{b} of {source}" for source, (a, b) in f.emitted.items()) for f in result.faults]
        times = [format_duration(fault.ended_at - fault.started_at) for fault in result.faults]
        rows = [[f.kind, f.target, time, span] for f, time, span in zip(result.faults, times, spans, strict=True)]
        yield table(["fault", "target", "lasted", "emitted meanwhile"], rows)
    if lines := remarks(result):
        yield Block("heading", "Notes")
        yield Block("list", lines)


def remarks(result: Result) -> list[str]:
    skipped = (f"skipped {name}: {why}" for name, why in (result.skipped or {}).items())
    return [*result.notes, *skipped, *(f"unused fixture: {name}" for name in result.unused_fixtures)]


def service_blocks(result: Result, *, logs: bool) -> Iterator[Block]:
    if result.services:
        yield Block("heading", "Services")
        yield table(
            ["service", "state", "exit code"],
            [[s.name, s.state, "" if s.exit_code is None else s.exit_code] for s in result.services],
        )
    for service in result.services[:_MAX_ROWS] if logs else ():
        if service.log_tail and not any(service.log_tail.strip() in trouble.detail for trouble in result.troubles):
            yield Block("code", service.log_tail, f"Last lines of {service.name}")


def _tests_show_logs(result: Result) -> bool:
    """And nothing else is wrong, so the end of each log would only bury them."""
    red = red_tests(result)
    return bool(red) and all(test.logs for test in red) and not result.troubles and not result.oracle


def explanation(result: Result) -> Iterator[Block]:
    yield from trouble_blocks(result)
    if result.oracle:
        yield from oracle_blocks(result.oracle)
    for test in red_tests(result)[:MAX_RED_TESTS]:
        yield from test_blocks(test)
    yield from overview_blocks(result)
    if result.phases:
        yield Block("heading", "Phases")
        yield table(
            ["phase", "status", "time"], [[p.name, p.status, format_duration(p.seconds)] for p in result.phases]
        )
    yield from service_blocks(result, logs=not result.passed and not _tests_show_logs(result))
