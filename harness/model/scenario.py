"""scenario.yaml."""

import re
from typing import Annotated, Literal, get_args

from msgspec import Meta

from harness.model.base import Duration, Invalid, Model, Port, Prose, Text, Variable, require_unique
from harness.model.written import WrittenStep

PhaseName = Literal["up", "run_workload", "verify", "collect", "down"]
PHASES: tuple[PhaseName, ...] = get_args(PhaseName)
MAIN_PHASES = PHASES[:3]
HOOKS = ("before_all", "before_each", "after_each")
# The usual one outlasts a poll or retry of one second.
_SHORT_WINDOW, _WINDOW, _LONGEST_WINDOW = 0.5, 1.5, 10.0
ID_PATTERN = re.compile(r"[a-z0-9][a-z0-9-]*")
HostName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", description="a host name, such as capture")]


class Sink(Model, frozen=True):
    """A sink with options of its own subclasses this, as its listener's `options`."""

    name: HostName
    protocol: Text
    port: Port


class Source(Model, frozen=True):
    """Where the service's own log is: a `file` in the results directory, or a `service`'s output."""

    parser: Text
    source_id: Text | None = None
    file: Text | None = None
    service: Text | None = None
    pattern: Text | None = None

    def __post_init__(self) -> None:
        if (self.file is None) == (self.service is None):
            raise Invalid("give one of file (a path in the results directory) and service (its output)")


class Settle(Model, frozen=True):
    """How a run is closed. Without `quiet`, the harness chooses the window."""

    quiet: Duration | None = None
    deadline: Duration = 30.0
    marker: bool = True
    stop: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.quiet, float | int) and self.quiet >= self.deadline:
            raise Invalid("quiet must be shorter than deadline, or the wait could never end", "quiet")

    def window(self, delay: float = 0.0, *, proven: bool = False) -> float:
        """`delay` is the longest that the idle system took to react. `proven`: by order and a marker."""
        if self.quiet is not None:
            return self.quiet
        return max(_SHORT_WINDOW if proven else _WINDOW, min(2 * delay, _LONGEST_WINDOW))


class Kind(Model, frozen=True):
    """Settings of the kind family. With `context`, that cluster is used and none is created."""

    images: tuple[Text, ...] = ()
    config: Text | None = None
    context: Text | None = None
    kubeconfig: Text | None = None
    host_address: Text | None = None
    rollout_timeout: Duration = 120.0


class ComposeSettings(Model, frozen=True):
    """The repository's own Compose stack. `directory` and `shared` are relative to the repository."""

    directory: Text | None = None
    files: tuple[Text, ...] = ()
    profiles: tuple[Text, ...] = ()
    services: tuple[Text, ...] = ()
    shared: tuple[Text, ...] = ()


class ScenarioSettings(Model, frozen=True):
    """Optional settings of one scenario."""

    description: Prose = ""
    family: Text | None = None
    extends: Text | None = None
    tags: tuple[Text, ...] = ()
    timeout: Duration = 600.0
    timeouts: dict[PhaseName, Duration] = {}
    sinks: tuple[Sink, ...] | None = None
    source: Source | None = None
    settle: Settle = Settle()
    paths: tuple[Text, ...] = ()
    secrets: tuple[Variable, ...] = ()
    may_exit: tuple[Text, ...] = ()
    env: dict[Variable, str] = {}
    manual: Text | None = None
    compose: ComposeSettings | None = None
    readiness: Literal["early", "engine"] = "early"
    before_all: tuple[WrittenStep, ...] = ()
    before_each: tuple[WrittenStep, ...] = ()
    after_each: tuple[WrittenStep, ...] = ()
    kind: Kind = Kind()
    openapi: dict[Text, Text] = {}

    def __post_init__(self) -> None:
        require_unique([f"{sink.name}:{sink.port}" for sink in self.sinks or ()], "the sink", "sinks")
