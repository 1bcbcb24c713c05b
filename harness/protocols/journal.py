"""Calls at the boundaries, recorded on arrival, and the test that each belongs to."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from harness.model.result import Deviation

EXECUTION_HEADER = "E2Engine-Test-Execution-ID"
MISS_HEADER = "X-E2Engine-Mock-Miss"
MAX_CALLS = 1_000_000
MAX_BYTES = 1 << 30


class Observed(Protocol):
    """A request or response as it was seen. It is decoded only when someone looks."""

    @property
    def summary(self) -> str: ...

    @property
    def payload(self) -> Any:
        """What `$` means in a capture."""

    def describe(self) -> dict[str, Any]: ...


@dataclass(slots=True)
class Call:
    service_id: str
    protocol: str
    request: Observed
    at: float
    test: str | None
    outcome: str | None = None
    miss: Deviation | None = None


class Journal:
    """With `parallel`, an untagged call cannot be attributed. Past its limits it is `overflowed`, which is an error."""

    def __init__(self, *, parallel: bool = False) -> None:
        self.parallel = parallel
        self.running: str | None = None
        self.by_test: dict[str, list[Call]] = {}
        self.unattributed: list[Call] = []
        self.on_miss: Callable[[Call], None] = lambda _: None
        self.last_activity = time.time()
        self.total = 0
        self.body_bytes = 0
        self.overflowed = False

    def open(self, test: str) -> dict[str, str]:
        """Returns the headers that tag the test's requests. Its id doubles as their trace id."""
        self.by_test[test] = []
        self.running = None if self.parallel else test
        return {EXECUTION_HEADER: test, "traceparent": f"00-{test}-{test[:16]}-01"}

    def record(
        self, service_id: str, protocol: str, request: Observed, execution: str | None, traceparent: str | None
    ) -> Call:
        test = self.running
        if execution in self.by_test:
            test = execution
        elif traceparent and traceparent[3:35] in self.by_test:
            test = traceparent[3:35]
        self.last_activity = time.time()
        call = Call(service_id, protocol, request, self.last_activity, test)
        self.total += 1
        if self.total > MAX_CALLS or self.body_bytes > MAX_BYTES:
            self.overflowed = True
        else:
            (self.by_test[test] if test else self.unattributed).append(call)
        return call

    def forget(self) -> None:
        """For a kept run that starts over."""
        self.by_test.clear()
        self.unattributed.clear()
        self.total, self.body_bytes, self.overflowed, self.running = 0, 0, False, None


def with_defaults(given: list[tuple[str, str]], defaults: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Headers or metadata, with those of the defaults that the test does not set itself."""
    names = {name.lower() for name, _ in given}
    return given + [(name, value) for name, value in defaults if name.lower() not in names]
