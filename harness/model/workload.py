"""workload.yaml. Steps, emit targets and faults are open tables; these are the bases of their entries."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from msgspec import Meta

from harness.model.base import Duration, Invalid, Model

if TYPE_CHECKING:
    from harness.load.layout import Layout
    from harness.load.scenario import Scenario
    from harness.model.oracle import OracleConfig
    from harness.workload.events import Events
    from harness.workload.run import WorkloadRun

# Marks a field whose templates each event fills in.
PerEvent = Meta(extra={"per_event": True})
Place = tuple[str | int, ...]
Send = Callable[["Events"], Awaitable[None]]


class TableEntry(Model, frozen=True, kw_only=True):
    """A struct of its options. The first field has the name under which it stands in its table."""

    @property
    def key(self) -> str:
        return self.__struct_fields__[0]

    def services(self) -> Sequence[str]:
        """Those of the stack that it needs."""
        return ()

    def check(self, layout: "Layout", oracle: "OracleConfig | None") -> None:
        """Raises Invalid for what cannot work in this scenario."""


class WorkloadStep(TableEntry, frozen=True):
    table: ClassVar[str] = "steps"

    def inner_steps(self) -> Sequence["WorkloadStep"]:
        return ()

    def check_names(self, known_to_steps: Sequence[str]) -> None:
        """Raises Invalid for a name in a template that the step fills in itself, such as for each event."""

    def test_paths(self) -> Sequence[str]:
        """Files and folders of Tests that it runs."""
        return ()

    def imports(self) -> Sequence[str]:
        """Slow modules that it needs, which are loaded while the stack starts."""
        return ()

    async def run(self, workload: "WorkloadRun") -> None:
        """Raises RunError if it achieved nothing, and Unmet if that is the system's failure."""
        raise NotImplementedError


class EmitTarget(TableEntry, frozen=True):
    table: ClassVar[str] = "targets"
    largest_batch: ClassVar[int] = 1000
    imports: ClassVar[tuple[str, ...]] = ()

    def route(self) -> tuple[str, ...]:
        """Equal for targets whose events take one way through the system. Its first part says where that begins."""
        return (str(getattr(self, self.key)),)

    def line_template(self) -> str | None:
        """Where a line stands in for the event as JSON."""
        return None

    def arrives_as(self, scenario: "Scenario") -> dict[str, str]:
        """Fields that a sink gives back under another name."""
        return {}

    def open(self, workload: "WorkloadRun", notes: list[str]) -> AbstractAsyncContextManager[Send]:
        raise NotImplementedError


class FaultAction(TableEntry, frozen=True, kw_only=True, rename={"lasting": "for"}):
    table: ClassVar[str] = "faults"
    after: Duration = 0.0
    lasting: Duration | None = None

    @property
    def target(self) -> str:
        return str(getattr(self, self.key))

    @property
    def heals(self) -> bool:
        return True

    def require_length(self) -> None:
        if not self.lasting:
            raise Invalid(f"say with 'for' how long the {self.key} lasts", self.key)

    def applied(self, workload: "WorkloadRun") -> AbstractAsyncContextManager[None]:
        """The fault holds inside the block, which never ends in an error. Raises RunError if it hits nothing."""
        raise NotImplementedError


class Workload(Model, frozen=True):
    """What to do to the system. Each event is stated once, to be both emitted and expected."""

    steps: Annotated[tuple[WorkloadStep, ...], Meta(min_length=1)]

    def walk(self) -> Iterator[tuple[Place, WorkloadStep]]:
        """Every step, nested ones too, with its path in the file."""
        return _walk(("steps",), self.steps)


def _walk(path: Place, steps: Sequence[WorkloadStep]) -> Iterator[tuple[Place, WorkloadStep]]:
    for index, step in enumerate(steps):
        yield (*path, index), step
        yield from _walk((*path, index, step.key), step.inner_steps())


def check_in_results(file: Any, service: str | None) -> None:
    if file and not service and (file.startswith("/") or ".." in file.split("/")):
        raise Invalid(f"'{file}' must be a path inside the results directory; or name a service")
