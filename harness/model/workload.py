"""workload.yaml."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta

from harness.model.base import Address, Command, Duration, Invalid, Model, Positive, Text, one_of
from harness.model.wire import ExecRequest, Method, Multimap, check_headers, check_url

FILLED_IN = ("scenario", "source_id", "event_id", "seq")


class HttpTarget(Model, frozen=True):
    url: Text
    method: Method | None = None
    headers: Multimap = {}
    body: Any = None

    def __post_init__(self) -> None:
        check_url(self.url, "url")
        check_headers(self.headers, "headers")


class ExecTarget(Model, frozen=True):
    service: Text
    command: Command
    line: str | None = None


class OtlpTarget(Model, frozen=True):
    endpoint: Text
    protocol: Literal["http", "grpc"] = "http"


class Target(Model, frozen=True):
    file: Text | None = None
    tcp: Text | None = None
    http: HttpTarget | None = None
    exec: ExecTarget | None = None
    otlp: OtlpTarget | None = None
    service: Text | None = None
    line: str | None = None

    def __post_init__(self) -> None:
        kind = one_of(self, "file", "tcp", "http", "exec", "otlp")
        if self.service and kind != "file":
            raise Invalid("'service' here goes with 'file'", "service")
        if self.line is not None and kind in ("http", "otlp"):
            raise Invalid("'line' goes with file, tcp or exec", "line")
        if self.tcp and "{{" not in self.tcp:
            Address.parse(self.tcp, "tcp")


class Emit(Model, frozen=True):
    to: Target
    count: Positive = 1
    source_id: Text = "app"
    rate: Annotated[float, Meta(gt=0)] | None = None
    fields: dict[str, Any] = {}
    expect: bool | dict[str, Any] = True

    def __post_init__(self) -> None:
        if taken := [name for name in FILLED_IN if name in self.fields]:
            raise Invalid(f"the harness fills in '{taken[0]}'; remove it, or use another name", "fields", taken[0])


class LogWait(Model, frozen=True):
    pattern: Text
    service: Text | None = None
    file: Text | None = None

    def __post_init__(self) -> None:
        one_of(self, "service", "file")


class Wait(Model, frozen=True):
    rows: Positive | None = None
    log: LogWait | None = None
    http: Text | None = None
    timeout: Duration | None = None

    def __post_init__(self) -> None:
        one_of(self, "rows", "log", "http")
        if self.http:
            check_url(self.http, "http")


class Rotate(Model, frozen=True):
    file: Text
    service: Text | None = None
    mode: Literal["rename", "copytruncate"] = "rename"


class FaultStep(Model, frozen=True, rename={"lasting": "for"}):
    kill: Text | None = None
    restart: Text | None = None
    pause: Text | None = None
    disconnect: Text | None = None
    outage: Text | None = None
    after: Duration = 0.0
    lasting: Duration | None = None

    def __post_init__(self) -> None:
        if self.kind in ("pause", "disconnect", "outage") and not self.lasting:
            raise Invalid(f"say with 'for' how long the {self.kind} lasts", self.kind)

    @property
    def kind(self) -> str:
        return str(one_of(self, "kill", "restart", "pause", "disconnect", "outage"))

    @property
    def target(self) -> str:
        return str(getattr(self, self.kind))


class WorkloadStep(Model, frozen=True):
    emit: Emit | None = None
    exec: ExecRequest | None = None
    test: Text | Annotated[tuple[Text, ...], Meta(min_length=1)] | None = None
    wait: Wait | None = None
    rotate: Text | Rotate | None = None
    fault: FaultStep | None = None
    parallel: "Annotated[tuple[WorkloadStep, ...], Meta(min_length=1)] | None" = None
    # For the short form, `rotate: PATH`.
    mode: Literal["rename", "copytruncate"] | None = None
    service: Text | None = None

    def __post_init__(self) -> None:
        if self.kind != "rotate" or isinstance(self.rotate, Rotate):
            for field in ("mode", "service"):
                if getattr(self, field):
                    raise Invalid(f"'{field}' here goes with 'rotate: PATH'", field)

    @property
    def kind(self) -> str:
        return str(one_of(self, "emit", "exec", "test", "wait", "rotate", "fault", "parallel"))

    @property
    def rotation(self) -> Rotate | None:
        if isinstance(self.rotate, str):
            return Rotate(self.rotate, self.service, self.mode or "rename")
        return self.rotate

    @property
    def test_paths(self) -> tuple[str, ...]:
        return (self.test,) if isinstance(self.test, str) else self.test or ()


class Workload(Model, frozen=True):
    """What to do to the system. Each event is stated once, to be both emitted and expected."""

    steps: Annotated[tuple[WorkloadStep, ...], Meta(min_length=1)]

    def walk(self) -> Iterator[tuple[tuple[str | int, ...], WorkloadStep]]:
        """Every step, nested ones too, with its path in the file."""
        return _walk(("steps",), self.steps)


def _walk(
    path: tuple[str | int, ...], steps: tuple[WorkloadStep, ...]
) -> Iterator[tuple[tuple[str | int, ...], WorkloadStep]]:
    for index, step in enumerate(steps):
        yield (*path, index), step
        yield from _walk((*path, index, "parallel"), step.parallel or ())
