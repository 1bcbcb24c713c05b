"""The emit step: choosing its target, and holding its rate."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager

from harness.families.base import Family
from harness.load.scenario import Scenario
from harness.model.base import Address, argv
from harness.model.workload import Emit, Target
from harness.workload.events import Ledger
from harness.workload.streams import Send, to_command, to_file, to_tcp
from harness.workload.templates import render_once

_BATCH_EVENTS = 1000
_SHORTEST_PAUSE = 0.002


def _open(family: Family, to: Target) -> AbstractAsyncContextManager[Send]:
    context = family.context
    if to.file and to.service:
        return to_command(
            family, to.service, ["sh", "-c", 'mkdir -p "$(dirname "$1")" && cat >> "$1"', "sh", to.file], to.line
        )
    if to.file:
        return to_file(context, to.file, to.line)
    if to.tcp:
        return to_tcp(context, Address.parse(render_once(to.tcp, context.env)), to.line)
    if to.exec:
        return to_command(family, to.exec.service, argv(to.exec.command), to.exec.line or to.line)
    if to.http:
        from harness.workload.http import to_http

        return to_http(context, to.http)
    from harness.workload.otlp import over_grpc, over_http

    assert to.otlp
    return (over_grpc if to.otlp.protocol == "grpc" else over_http)(context, render_once(to.otlp.endpoint, context.env))


def _expects_body(scenario: Scenario) -> bool:
    """An OTLP sink gives `message` back as `body`, unless the oracle already provides for that."""
    oracle = scenario.oracle
    names_message = oracle and "message" in (*oracle.actual_fields, *(oracle.compare_keys or ()))
    return not names_message and any(sink.protocol.startswith("otlp") for sink in scenario.layout.sinks)


async def run_emit(family: Family, ledger: Ledger, emit: Emit) -> None:
    largest = 1 if emit.to.http else _BATCH_EVENTS
    message_as = "body" if emit.to.otlp and _expects_body(family.context.scenario) else None
    async with _open(family, emit.to) as send:
        sent, began = 0, time.monotonic()
        while sent < emit.count:
            due = min(emit.count, int((time.monotonic() - began) * emit.rate)) if emit.rate else emit.count
            if count := min(due - sent, largest):
                await send(ledger.take(emit, count, message_as=message_as))
                sent += count
            ahead = began + (sent + 1) / emit.rate - time.monotonic() if emit.rate and sent >= due else None
            # Even with no pause, the sinks share this loop and need their turn.
            await asyncio.sleep(0 if ahead is None or sent == emit.count else max(ahead, _SHORTEST_PAUSE))
