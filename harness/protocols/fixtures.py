"""Choosing the fixture that answers a call, whatever the protocol."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from harness.model.base import Invalid
from harness.model.errors import RunError
from harness.model.resources import Fixture, Service
from harness.model.result import Deviation
from harness.protocols.calls import Call
from harness.protocols.journal import Journal
from harness.templates.filling import filled
from harness.templates.language import Values, new_uuid, now

_FILLED_AT_ONCE = ("when", "times", "delay", "fault")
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


def takes_no_more(service_id: str) -> RunError:
    return RunError(f"the protocol of {service_id} takes fixtures only from the Environment; move them there")


class FixtureTable:
    """`fixtures` only grows, so that a place in it means the same for good.

    With `prepare`, which gives the condition of each in turn, it can take fixtures beside the service's own.
    """

    def __init__(
        self,
        service: Service,
        conditions: Iterable[Condition],
        journal: Journal,
        prepare: Callable[[Fixture], Condition] | None = None,
    ) -> None:
        self.service_id = service.id
        self.fixtures: list[Fixture] = []
        # The Python test whose fixtures also answer the calls that belong to no Test.
        self.python_test = ""
        self._prepare = prepare
        self._journal = journal
        self._conditions: list[Condition] = []
        self._labels: list[str] = []
        self._values: dict[int, Values] = {}
        self._of_tests: dict[str, dict[int, int]] = {}
        self._index(service.fixtures, conditions)

    @property
    def takes_more(self) -> bool:
        return self._prepare is not None

    def _condition_of(self, fixture: Fixture) -> Condition:
        if self._prepare is None:
            raise takes_no_more(self.service_id)
        return self._prepare(fixture)

    def _add(self, fixture: Fixture, label: str, condition: Condition | None = None) -> int:
        self._conditions.append(condition or self._condition_of(fixture))
        self.fixtures.append(fixture)
        self._labels.append(label)
        return len(self.fixtures) - 1

    def load(self, fixtures: Sequence[Fixture]) -> None:
        """The Environment's, in place of any earlier ones."""
        self._index(fixtures, map(self._condition_of, fixtures))

    def _index(self, fixtures: Sequence[Fixture], conditions: Iterable[Condition]) -> None:
        numbered = enumerate(zip(fixtures, conditions, strict=True), 1)
        self._shared = [self._add(fixture, f"fixture {number}", condition) for number, (fixture, condition) in numbered]
        self._unkeyed: list[int] = []
        self._by_key: dict[Hashable, list[int]] = {}
        for index in self._shared:
            if (key := self._conditions[index].key) is None:
                for candidates in (self._unkeyed, *self._by_key.values()):
                    candidates.append(index)
            else:
                self._by_key.setdefault(key, list(self._unkeyed)).append(index)

    def set_for_test(self, test: str, fixtures: Sequence[Fixture], values: Values) -> None:
        """They are tried first, for that Test's calls alone. One that it has already keeps its count of answers."""
        had, own = self._of_tests.get(test, {}), {}
        for number, written in enumerate(fixtures, 1):
            fixture = replace(written, **{key: filled(getattr(written, key), values) for key in _FILLED_AT_ONCE})
            if (index := had.get(id(written))) is None or self.fixtures[index] != fixture:
                index = self._add(fixture, f"the Test's fixture {number}")
            own[id(written)], self._values[index] = index, values
        self._of_tests[test] = own

    def add_for_python_test(self, test: str, fixture: Fixture) -> None:
        self._of_tests.setdefault(test, {})[id(fixture)] = self._add(fixture, "the test's own fixture")
        self.python_test = test

    def _own(self, call: Call) -> list[int]:
        return [index for test in call.tests or [self.python_test] for index in self._of_tests.get(test, {}).values()]

    def choose(self, call: Call, key: Hashable) -> int | None:
        """The first match in file order. Without one, the call is marked as a miss."""
        if self._journal.log.failures:
            return None
        try:
            return self._first_match(call, key)
        except RunError as error:
            self._journal.log.failures.append(f"{self.service_id} could not answer {call.request.summary}: {error}")
            return None

    def _first_match(self, call: Call, key: Hashable) -> int | None:
        own = [i for i in self._own(call) if self._conditions[i].key in (key, None)] if self._of_tests else ()
        for index in chain(own, self._by_key.get(key, self._unkeyed)):
            condition = self._conditions[index]
            if condition.key_only or next(condition.differences(call.request), None) is None:
                log, name = self._journal.log, self.service_id
                if times := self.fixtures[index].times:
                    if log.answers[name, index, call.tests] >= times:
                        continue
                    log.answers[name, index, call.tests] += 1
                log.used_fixtures.add((name, index))
                return index
        self.missed(call, self._nearest(call))
        return None

    def missed(self, call: Call, why: Deviation) -> None:
        message = f"{self.service_id} has no fixture for {call.request.summary}; {why.message}"
        call.miss = Deviation(f"fixtures.{self.service_id}.{why.field}", why.expected, why.actual, message)
        self._journal.on_miss(call)

    def _nearest(self, call: Call) -> Deviation:
        differences = {
            i: list(self._conditions[i].differences(call.request)) for i in (*self._own(call), *self._shared)
        }
        if not differences:
            return Deviation("fixtures", None, None, "it has none")
        index = min(differences, key=lambda index: distance(differences[index]))
        nearest = f"the nearest is {self._name(index)}"
        if not differences[index]:
            times = self.fixtures[index].times
            return Deviation("times", times, (times or 0) + 1, f"{nearest}, which is used up (times: {times})")
        first = differences[index][0]
        return Deviation(first.field, first.expected, first.actual, f"{nearest}, which differs in {first.message}")

    def _name(self, index: int) -> str:
        return f"{self._labels[index]} ({self._conditions[index].label})"

    def unused(self) -> list[str]:
        name, used = self.service_id, self._journal.log.used_fixtures
        return [f"{name}: {self._name(i)}" for i in self._shared if (name, i) not in used]

    def answer(self, call: Call, index: int, request: Callable[[], dict[str, Any]]) -> Any:
        """A fixture's `then`, filled in for this call. Where it cannot be, the call is marked as a miss."""
        try:
            values = {**self._values.get(index, {}), "request": request(), "now": now(), "uuid": new_uuid}
            return filled(self.fixtures[index].then, values).part
        except Invalid as fault:
            self.missed(call, Deviation("then", None, None, f"{self._name(index)} cannot answer it: {fault}"))
            return None


async def hold_back(fixture: Fixture, call: Call) -> None:
    call.outcome = fixture.fault
    await asyncio.sleep(fixture.delay)
    if fixture.fault == "hang":
        await asyncio.Event().wait()
