"""What a protocol gives the runner. An installed protocol subclasses Driver too."""

from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar

from harness.model.errors import RunError
from harness.model.resources import Service, TestPlan
from harness.model.result import Deviation
from harness.model.settings import Settings
from harness.model.wire import ExecRequest
from harness.protocols.calls import Observed
from harness.protocols.fixtures import FixtureTable
from harness.protocols.journal import Journal
from harness.protocols.tls import Authority
from harness.store.credentials import Credentials
from harness.system.addresses import Addresses
from harness.system.listener import Listener
from harness.system.output import Output

Check = Callable[[Any], Iterator[Deviation]]
Execute = Callable[[ExecRequest], Awaitable[Output]]
# When, on the loop's clock, the request that is being sent runs out of time.
ANSWER_BY: ContextVar[float | None] = ContextVar("answer_by", default=None)


# The field of a deviation that holds only if nothing else of its step shows that the right page answered.
UNNOTICED_REDIRECT = "redirect"


class Undelivered(RunError):
    """No response came. Unlike other errors, `eventually` tries again."""


class Unreachable(Undelivered):
    """No connection was made, so nothing was sent."""


@dataclass
class ProtocolContext:
    """`execute` runs a command in a service; without a stack there is none."""

    plan: TestPlan
    settings: Settings
    journal: Journal
    addresses: Addresses
    authority: Authority | None = None
    execute: Execute | None = None
    credentials: Credentials = field(default_factory=Credentials)
    fixture_tables: list[FixtureTable] = field(default_factory=list)


class Driver:
    """`shapes` gives an installed protocol's struct for each role: request, expect, call, when and then."""

    shapes: ClassVar[dict[str, type]] = {}

    def __init__(self, surroundings: ProtocolContext) -> None:
        self.surroundings = surroundings

    def check(self) -> None:
        """Raises Refused for what is wrong with the plan, without using the network."""

    async def prepare(self) -> None:
        """Before the boundaries start."""

    async def connect(self) -> None:
        """Before the first test, once the system is up."""

    def boundary(self, service: Service) -> Listener:
        """A mock or a recording proxy, which writes to the journal."""
        raise RunError(f"the protocol {service.kind} has no boundaries")

    async def send(self, request: Any, expect: Any, tags: dict[str, str]) -> Observed:
        raise NotImplementedError

    def response_check(self, request: Any, expect: Any) -> Check:
        """Raises RunError for an expectation that could never be evaluated."""
        raise NotImplementedError

    def call_check(self, service: Service, pattern: Any) -> Check:
        raise NotImplementedError

    async def close(self) -> None:
        pass
