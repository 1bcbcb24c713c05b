"""The page's drawings: the timeline, each source's events, and the diff of a deviation."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from harness.matching.json import pretty
from harness.model.base import format_duration, plural
from harness.model.result import Deviation, Fault, Result, Strip
from harness.report.markup import Child, Markup, tag

_MAX_CALL_MARKS = 300
_MAX_LANES = 12


def _bar(kind: str, start: float, length: float, hint: str) -> Markup:
    """`start` and `length` are shares of the track."""
    start = min(max(start, 0.0), 1.0)
    return tag("i", class_=kind, title=hint, style=f"left:{start:.2%};width:{min(length, 1 - start):.2%}")


def _lane(label: str, bars: Child, aside: str, track: str = "track") -> Markup:
    return tag(
        "div", tag("span", label, title=label), tag("div", bars, class_=track), tag("small", aside), class_="lane"
    )


def timeline(result: Result) -> Iterator[Markup]:
    began, span = result.started_at, result.seconds or 1.0

    def bar(kind: str, at: float, seconds: float, hint: str) -> Markup:
        return _bar(kind, (at - began) / span, seconds / span, f"{hint}, at {at - began:.2f}s")

    for phase in result.phases:
        yield _lane(
            phase.name, bar(phase.status, phase.started_at, phase.seconds, phase.status), format_duration(phase.seconds)
        )
    for fault in result.faults[:_MAX_LANES]:
        seconds = fault.ended_at - fault.started_at
        yield _lane(
            f"{fault.kind} {fault.target}",
            bar("fault", fault.started_at, seconds, fault.kind),
            format_duration(seconds),
        )
    ran = sorted((test for test in result.tests if test.started_at), key=lambda test: test.status == "passed")
    if ran:
        bars = [bar(t.status, t.started_at or 0, t.seconds, t.test_name) for t in reversed(ran[:_MAX_CALL_MARKS])]
        yield _lane("tests", bars, plural(len(ran), "test"))
    calls: dict[str, list[Any]] = {}
    for call in (call for test in ran for call in test.calls):
        calls.setdefault(call.service_id, []).append(call)
    for service, seen in list(calls.items())[:_MAX_LANES]:
        yield _lane(
            service,
            [bar("call", call.at, 0, call.summary) for call in seen[:_MAX_CALL_MARKS]],
            plural(len(seen), "call"),
        )


def _during(strip: Strip, fault: Fault) -> Markup | None:
    if (sent := fault.emitted.get(strip.source or "")) is None:
        return None
    span = strip.last - strip.first + 1
    hint = f"seq {sent[0]}-{sent[1]}: {fault.kind} {fault.target}"
    return _bar("during", (sent[0] - strip.first) / span, (sent[1] - sent[0] + 1) / span, hint)


def strips(found: list[Strip], faults: list[Fault]) -> Iterator[Markup]:
    for strip in found:
        bars = [
            _bar(kind, run.start() / len(slices), len(run[0]) / len(slices), kind.replace("_", " "))
            for kind, slices in reversed(strip.marks.items())
            for run in re.finditer("#+", slices)
        ]
        marks: list[Child] = [bars, [_during(strip, fault) for fault in faults]]
        yield _lane(strip.source or "events", marks, f"{strip.first:,}\N{EN DASH}{strip.last:,}", "track events")
    labels = {"arrived": "arrived"} | {kind: kind.replace("_", " ") for strip in found for kind in strip.marks}
    labels |= {"during": "emitted during a fault"} if any(fault.emitted for fault in faults) else {}
    if found:
        yield tag("p", (tag("span", tag("i", class_=kind), label) for kind, label in labels.items()), class_="legend")


def _lines(value: Any) -> list[str]:
    if isinstance(value, str) and "\n" in value:
        return value.splitlines()
    return pretty(value).decode().splitlines()


def diff(deviation: Deviation) -> Markup:
    kinds = {"-": "expected", "+": "actual"}
    lines = [line for line in difflib.ndiff(_lines(deviation.expected), _lines(deviation.actual)) if line[0] != "?"]
    return tag(
        "pre",
        (tag("span", tag("b", kinds.get(line[0], "")), line[2:], class_=kinds.get(line[0])) for line in lines),
        class_="diff",
    )
