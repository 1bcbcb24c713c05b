"""Choosing the fixture that answers a call, whatever the protocol."""

import asyncio
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from harness.model.base import Invalid
from harness.model.errors import RunError
from harness.model.resources import Fixture, Service
from harness.model.result import Deviation
from harness.protocols.calls import Call
from harness.protocols.journal import Journal
from harness.templates.filling import filled
from harness.templates.language import new_uuid, now

_WHAT_IS_CALLED = ("method", "path", "service")


class Condition(NamedTuple):
    """A fixture's `when`. `key` indexes it, or is None where it uses a matcher; `key_only`: it asks no more."""

    key: Hashable | None
    key_only: bool
    label: str
    differences: Callable[[Any], Iterator[Deviation]]


def distance(differences: Sequence[Deviation]) -> tuple[float, int]:
    """Orders near misses. Calling the right thing counts for more than what was sent to it."""
    misnamed = (d for d in differences if d.field in _WHAT_IS_CALLED)
    return sum(2 - SequenceMatcher(None, str(d.expected), str(d.actual)).quick_ratio() for d in misnamed), len(
        differences
    )


class FixtureTable:
    def __init__(self, service: Service, conditions: Sequence[Condition], journal: Journal) -> None:
        self._service = service
        self._conditions = conditions
        self._journal = journal
        self._unkeyed: list[int] = []
        self._by_key: dict[Hashable, list[int]] = {}
        for index, condition in enumerate(conditions):
            if condition.key is None:
                for candidates in (self._unkeyed, *self._by_key.values()):
                    candidates.append(index)
            else:
                self._by_key.setdefault(condition.key, list(self._unkeyed)).append(index)

    def choose(self, call: Call, key: Hashable) -> int | None:
        """The first match in file order. Without one, the call is marked as a miss."""
        if self._journal.log.failures:
            return None
        try:
            return self._first_match(call, key)
        except RunError as error:
            self._journal.log.failures.append(f"{self._service.id} could not answer {call.request.summary}: {error}")
            return None

    def _first_match(self, call: Call, key: Hashable) -> int | None:
        for index in self._by_key.get(key, self._unkeyed):
            condition = self._conditions[index]
            if condition.key_only or next(condition.differences(call.request), None) is None:
                log, name = self._journal.log, self._service.id
                if times := self._service.fixtures[index].times:
                    if log.answers[name, index, call.tests] >= times:
                        continue
                    log.answers[name, index, call.tests] += 1
                log.used_fixtures.add((name, index))
                return index
        self.missed(call, self._nearest(call))
        return None

    def missed(self, call: Call, why: Deviation) -> None:
        message = f"{self._service.id} has no fixture for {call.request.summary}; {why.message}"
        call.miss = Deviation(f"fixtures.{self._service.id}.{why.field}", why.expected, why.actual, message)
        self._journal.on_miss(call)

    def _nearest(self, call: Call) -> Deviation:
        differences = [list(condition.differences(call.request)) for condition in self._conditions]
        index = min(range(len(differences)), key=lambda index: distance(differences[index]))
        nearest = f"the nearest is {self._name(index)}"
        if not differences[index]:
            times = self._service.fixtures[index].times
            return Deviation("times", times, (times or 0) + 1, f"{nearest}, which is used up (times: {times})")
        first = differences[index][0]
        return Deviation(first.field, first.expected, first.actual, f"{nearest}, which differs in {first.message}")

    def _name(self, index: int) -> str:
        return f"fixture {index + 1} ({self._conditions[index].label})"

    def unused(self) -> list[str]:
        name, used = self._service.id, self._journal.log.used_fixtures
        return [f"{name}: {self._name(i)}" for i in range(len(self._conditions)) if (name, i) not in used]

    def answer(self, call: Call, index: int, request: Callable[[], dict[str, Any]]) -> Any:
        """A fixture's `then`, filled in for this call. Where it cannot be, the call is marked as a miss."""
        try:
            values = {"request": request(), "now": now(), "uuid": new_uuid}
            return filled(self._service.fixtures[index].then, values).part
        except Invalid as fault:
            self.missed(call, Deviation("then", None, None, f"{self._name(index)} cannot answer it: {fault}"))
            return None


async def hold_back(fixture: Fixture, call: Call) -> None:
    call.outcome = fixture.fault
    await asyncio.sleep(fixture.delay)
    if fixture.fault == "hang":
        await asyncio.Event().wait()
