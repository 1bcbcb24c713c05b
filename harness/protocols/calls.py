"""One round's calls at the boundaries, and the Tests that each belongs to."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from harness.model.result import Deviation

MAX_CALLS = 1_000_000
MAX_BYTES = 1 << 30
# In place of a Test, for a call that is not judged: it carries a marker's id, or a name of an earlier round.
SET_ASIDE = "set aside"
# How often each fixture has answered: by boundary, fixture and Tests.
Answers = Counter[tuple[str, int, tuple[str, ...]]]
# A round's log, and the Test that is running. While none is, or several are, the number that have begun.
Turn = tuple["CallLog", str | int]


class Observed(Protocol):
    """A request or response as it was seen. It is decoded only when someone looks."""

    @property
    def summary(self) -> str: ...

    @property
    def payload(self) -> Any:
        """What `$` means in a capture."""

    def describe(self) -> dict[str, Any]: ...


@dataclass(slots=True, eq=False)
class Call:
    """`named_by` is how it came to its `tests`: by a header, by a value, or else by the time at which it came."""

    service_id: str
    protocol: str
    request: Observed
    at: float
    tests: tuple[str, ...] = ()
    named_by: str | None = None
    outcome: str | None = None
    miss: Deviation | None = None
    response: Observed | None = None
    answered_at: float | None = None
    grew_at: float = 0.0


class Unreadable(NamedTuple):
    """Traffic at a boundary that was no call that it could read. `test` was running."""

    service_id: str
    what: str
    at: float
    test: str | None


class CallLog:
    """`running` is the Test to which an anonymous call belongs. Past its limits the log is `overflowed`, an error.

    `failures` are the calls that the harness itself could not deal with.
    """

    def __init__(self, answers: Answers | None = None) -> None:
        self.calls: list[Call] = []
        self.by_test: dict[str, list[Call]] = {SET_ASIDE: []}
        self.outside_tests: list[Call] = []
        self.running: str | None = None
        self.marker_ids: list[bytes] = []
        self.unreadable: list[Unreadable] = []
        self.failures: list[str] = []
        self.faults_under_way = 0
        self.body_bytes = 0
        self.overflowed = False
        # For each Test, when its last response came, and the boundaries that have had a named call since.
        self._answered: dict[str, tuple[float, set[str]]] = {}
        self.slowest_named = 0.0
        self.answers: Answers = answers or Counter()
        self.used_fixtures: set[tuple[str, int]] = set()
        self._news: asyncio.Event | None = None

    @property
    def turn(self) -> Turn:
        return self, self.running or len(self.by_test)

    def _lists_of(self, call: Call) -> Iterator[list[Call]]:
        return (self.by_test[test] for test in call.tests) if call.tests else iter([self.outside_tests])

    def add(self, call: Call) -> None:
        if len(self.calls) >= MAX_CALLS or self.body_bytes > MAX_BYTES:
            self.overflowed = True
            return
        self.calls.append(call)
        self._file(call)

    def rename(self, call: Call, tests: tuple[str, ...]) -> None:
        """Its text has shown whose it is."""
        if self.overflowed or (call.named_by and call.tests == tests):
            return
        for calls in self._lists_of(call):
            if (found := next((at for at in reversed(range(len(calls))) if calls[at] is call), None)) is None:
                return  # It began in an earlier round.
            del calls[found]
        call.tests, call.named_by = tests, "value"
        self._file(call)

    def _file(self, call: Call) -> None:
        for calls in self._lists_of(call):
            calls.append(call)
        for test in call.tests if call.named_by and call.tests != (SET_ASIDE,) else ():
            if (answered := self._answered.get(test)) and call.service_id not in answered[1]:
                answered[1].add(call.service_id)
                self.slowest_named = max(self.slowest_named, call.at - answered[0])
        self.announce()

    def note_exchange(self, test: str, answered_at: float | None) -> None:
        """None while a request is under way: a call that comes then shows no delay."""
        if answered_at is None:
            self._answered.pop(test, None)
        else:
            self._answered[test] = answered_at, set()

    def announce(self) -> None:
        if self._news:
            self._news.set()
            self._news = None

    async def await_news(self, seconds: float) -> None:
        """Until a call comes or grows, at most."""
        self._news = news = self._news or asyncio.Event()
        timer = asyncio.get_running_loop().call_later(seconds, self.announce)
        try:
            await news.wait()
        finally:
            timer.cancel()

    def own(self, owners: Mapping[Any, str], name: object) -> str | None:
        test = owners.get(name)
        return test if test is None or test in self.by_test else SET_ASIDE
