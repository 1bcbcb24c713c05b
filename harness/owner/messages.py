"""What can be asked of a run's owner. Each request is answered by any number of Progress, then Done or Raised."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from harness.model.base import Address
from harness.model.result import CallRecord, Result
from harness.system.output import Output

if TYPE_CHECKING:
    from harness.lifecycle.plan import RunPlan
    from harness.load.scenario import Scenario
    from harness.model.resources import Fixture
    from harness.model.scenario import PhaseName

Answer = TypeVar("Answer")


class Request(Generic[Answer]):
    pass


class Steering(Request[Answer]):
    """Only one client at a time may send these, and it is the one that hears of progress."""


@dataclass(frozen=True)
class Start:
    """The first message, on the lifeline. It has no answer."""

    plan: "RunPlan"


@dataclass(frozen=True)
class Interrupt:
    """It has no answer."""

    signal: int


@dataclass(frozen=True)
class Resume(Steering[None]):
    """A kept run goes on, with its files and the caller's variables as they are now."""

    scenario: "Scenario | None"
    variables: dict[str, str]
    phases: "tuple[PhaseName, ...]"


@dataclass(frozen=True)
class Advance(Steering[Result]):
    phases: "tuple[PhaseName, ...]"


class Keep(Steering[Result]):
    pass


@dataclass(frozen=True)
class Finish(Steering[Result]):
    """`closing`: nobody has touched the stack since its verdict."""

    closing: bool = False


@dataclass(frozen=True)
class DefaultPhase(Request[tuple[int, str]]):
    """From a script, as is RunOracle. The answer is its exit code, and what to print."""

    phase: str


@dataclass(frozen=True)
class RunOracle(Request[tuple[int, str]]):
    capture: str


@dataclass(frozen=True)
class Locate(Request[Address]):
    host: str
    port: int


@dataclass(frozen=True)
class Execute(Request[Output]):
    service: str
    command: list[str]


class ListCalls(Request[list[CallRecord]]):
    pass


class ListVariables(Request[dict[str, str]]):
    pass


class CheckHealth(Request[None]):
    """Raises RunError if a service has died."""


@dataclass(frozen=True)
class ListMisdeeds(Request[list[str]]):
    """Fixture misses and OpenAPI breaches of this round, in the calls of a Python test and in those of no test."""

    test: str


@dataclass(frozen=True)
class NextTest(Request[tuple[list[str], int]]):
    """Begins a round. The answer is the misdeeds of the one that it ends, and where its own rows start."""

    earlier: str
    test: str


@dataclass(frozen=True)
class NameTest(Request[dict[str, str]]):
    """The answer is the headers that name the requests of a Python test."""

    test: str


@dataclass(frozen=True)
class AddFixture(Request[None]):
    test: str
    service_id: str
    fixture: "Fixture"


@dataclass(frozen=True)
class Done:
    value: Any


@dataclass(frozen=True)
class Raised:
    error: Exception
