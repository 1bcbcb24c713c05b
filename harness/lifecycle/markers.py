"""One more event down each path. Where a system keeps order, its arrival shows that all before it was dealt with."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.lifecycle.sieve import Sieve, written_identities
from harness.model.base import format_duration
from harness.system.waiting import POLL_SECONDS
from harness.workload.events import Emission, EventPath, Events
from harness.workload.run import WorkloadRun

_RESEND_SECONDS = 2.0
_PATIENCE_SECONDS = 6.0


class Proof(NamedTuple):
    """`delay` is the longest that one took through the idle system. `lacking` names one that was the only proof."""

    marked: int = 0
    delay: float | None = None
    lacking: str | None = None


@dataclass
class _Marking:
    path: EventPath
    emit: Emission
    is_only_proof: bool
    sent_at: dict[bytes, float] = field(default_factory=dict)
    is_possible: bool = True


class Markers:
    """`announce` is told of each before it is sent."""

    def __init__(
        self, workload: WorkloadRun, sink: Sieve, source: Sieve | None, announce: Callable[[Events], None]
    ) -> None:
        self._workload = workload
        self._sink = sink
        self._source = source
        self._announce = announce
        self._sending: list[asyncio.Task[None]] = []

    def _markings(self, *, may_be_lost: bool) -> list[_Marking]:
        down = self._workload.left_down
        return [
            # A service that stays down may be on any path, so no marker can be insisted on.
            _Marking(path, emit, (path.forbidden_since or path.healed_since) and not may_be_lost and not down)
            for path in self._workload.ledger.paths.values()
            if (emit := path.last_expected) and not path.ends_in_flush and down.isdisjoint(self._services_of(emit))
        ]

    def _services_of(self, emit: Emission) -> list[str | None]:
        host = emit.to.route()[0].rpartition("://")[2].partition(":")[0]
        return [*emit.to.services(), self._workload.context.addresses.service_named(host)]

    def _delay(self, marking: _Marking) -> float | None:
        arrivals = ((self._sink.markers[identity], sent) for identity, sent in marking.sent_at.items())
        return next((arrived - sent for arrived, sent in arrivals if arrived), None)

    def _send(self, marking: _Marking) -> None:
        workload, emit = self._workload, marking.emit
        marker = workload.ledger.number(emit, 1, workload.values, emit.to.arrives_as(workload.context.scenario))
        sides = [(self._sink, marker.expected), *([(self._source, marker.json)] if self._source else [])]
        identities = [(sieve, written_identities(lines, sieve.keys)[0]) for sieve, lines in sides]
        if any(sieve.is_taken(identity) for sieve, identity in identities):
            marking.is_possible = bool(marking.sent_at)
            return
        for sieve, identity in identities:
            sieve.markers[identity] = None
        marking.sent_at[identities[0][1]] = time.monotonic()
        self._announce(marker)

        async def deliver() -> None:
            async with emit.to.open(workload, []) as send:
                await send(marker)

        self._sending.append(asyncio.create_task(deliver()))

    async def prove(self, goes_on: Callable[[], Awaitable[bool]], *, may_be_lost: bool) -> Proof:
        """`goes_on` reads the evidence, and says whether the run can still pass."""
        markings, began = self._markings(may_be_lost=may_be_lost), time.monotonic()
        deadline, send_at, awaited = self._workload.deadline, began, markings
        try:
            while awaited:
                if time.monotonic() >= send_at:
                    send_at += _RESEND_SECONDS
                    for marking in awaited:
                        self._send(marking)
                await asyncio.sleep(POLL_SECONDS)
                waited = time.monotonic() - began
                if not await goes_on():
                    return Proof()
                awaited = [
                    one
                    for one in awaited
                    if one.is_possible and self._delay(one) is None
                    if waited < (deadline if one.is_only_proof else min(deadline, _PATIENCE_SECONDS))
                ]
        finally:
            for task in self._sending:
                task.cancel()
            errors = [
                str(end) for end in await asyncio.gather(*self._sending, return_exceptions=True) if end and str(end)
            ]
        delays = [(one, delay) for one in markings if (delay := self._delay(one)) is not None]
        lacking = (one for one in markings if one.is_only_proof and one.is_possible and self._delay(one) is None)
        idle = max((delay for one, delay in delays if not one.path.healed_since), default=None)
        return Proof(len(delays), idle, next((_no_proof(one.path, deadline, errors) for one in lacking), None))


def _no_proof(path: EventPath, deadline: float, errors: list[str]) -> str:
    doubt = "got past the forbidden events" if path.forbidden_since else "works again after the fault"
    why = f" ({errors[-1]})" if errors else ""
    return (
        f"no marker of source {path.source_id} came through {path.route[0]} in {format_duration(deadline)}{why}, "
        f"so nothing shows that the system {doubt}; if it must not get an extra event, set settle.marker to false"
    )
