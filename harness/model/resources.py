"""Environment, Test and TestSuite."""

from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from harness.model import wire
from harness.model.base import (
    Address,
    Count,
    Duration,
    Invalid,
    Model,
    Positive,
    Prose,
    Text,
    Variable,
    require_free_names,
    require_unique,
)
from harness.model.grpc import GrpcExpect, GrpcPattern, GrpcReply, GrpcRequest, GrpcWhen, Proto
from harness.model.selectors import Selectors
from harness.model.smtp import SmtpPattern
from harness.model.template import is_template, templates_in

Spec = TypeVar("Spec")
Semver = Annotated[str, Meta(pattern=r"^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$", description="a version such as 1.0.0")]
CapturePath = Annotated[
    str,
    Meta(
        pattern=r"^(\$|status|text|stdout|stderr|headers|metadata|query|path|url|subject|html|to|from)",
        description="a path such as $.items[0].id",
        extra={"path": True},
    ),
]


class RegexCapture(Model, frozen=True):
    """The first group of the first match, or the whole match. It searches the text, or what is `in` that path."""

    regex: Annotated[str, Meta(min_length=1, extra={"pattern": True})]
    within: CapturePath | None = field(default=None, name="in")

    def __str__(self) -> str:
        return self.regex


Capture = CapturePath | RegexCapture
Captures = dict[Variable, Capture]


class PerProtocol(Model, frozen=True, kw_only=True):
    """Has one part under a protocol's key. The loader puts an installed protocol's part in `installed`."""

    role: ClassVar[str]
    installed: dict[str, Any] = {}

    def _parts(self) -> dict[str, Any]:
        own = {key: part for key in ("http", "grpc", "smtp", "exec") if (part := getattr(self, key, None))}
        return own | self.installed

    def __post_init__(self) -> None:
        if len(self._parts()) != 1:
            raise Invalid("give exactly one protocol here, such as http or grpc")

    @property
    def protocol(self) -> str:
        return "http" if getattr(self, "http", None) else next(iter(self._parts()))

    @property
    def part(self) -> Any:
        return self.installed.get(self.protocol) or getattr(self, self.protocol)


class When(PerProtocol, frozen=True):
    role = "when"
    http: wire.HttpPattern | None = None
    grpc: GrpcWhen | None = None


class Then(PerProtocol, frozen=True):
    role = "then"
    http: wire.HttpReply | None = None
    grpc: GrpcReply | None = None


class Fixture(Model, frozen=True):
    when: When
    then: Then | None = None
    times: Positive | None = None
    delay: Duration = 0.0
    fault: Literal["reset", "hang"] | None = None

    def __post_init__(self) -> None:
        if self.then is None and self.fault is None:
            raise Invalid("a fixture needs 'then' (its answer) or a fault")


class RequestDefaults(Model, frozen=True):
    headers: wire.Multimap = {}

    def __post_init__(self) -> None:
        wire.check_headers(self.headers, "headers")


class Service(Model, frozen=True):
    id: Text
    kind: Text
    address: str
    mode: Literal["mocked", "real"] | None = None
    fixtures: tuple[Fixture, ...] = ()
    http_target: str | None = None
    grpc_target: str | None = None
    proto: Proto | None = None
    tls: bool = False
    request_defaults: RequestDefaults = RequestDefaults()

    def __post_init__(self) -> None:
        wire.check_address(self.address, "address")
        if self.kind == "smtp":
            self._check_mail_service()
        elif self.mode is None:
            raise Invalid("a service needs 'mode': mocked answers from fixtures, and real passes calls on")
        real = self.mode == "real"
        for key, belongs, owner in (
            ("fixtures", not real and bool(self.fixtures), "a mocked service"),
            ("http_target", real and self.kind == "http", "a real http service"),
            ("grpc_target", real and self.kind == "grpc", "a real grpc service"),
            ("proto", self.kind == "grpc", "a grpc service"),
        ):
            if belongs != bool(getattr(self, key)):
                raise Invalid(f"{owner} needs '{key}'" if belongs else f"only {owner} takes '{key}'", key)
        if self.http_target:
            wire.check_url(self.http_target, "http_target")
        if self.grpc_target:
            wire.check_address(self.grpc_target, "grpc_target")
        if self.proto and self.proto.internal and real:
            raise Invalid("an internal proto is for mocks; give a real service an external one", "proto")
        if self.proto and self.proto.external and self.proto.external.reflection and not real:
            raise Invalid("a mock has no server to ask by reflection; give a file", "proto")
        for index, fixture in enumerate(self.fixtures):
            if any(side and side.protocol != self.kind for side in (fixture.when, fixture.then)):
                raise Invalid(f"a fixture of this service goes under '{self.kind}'", "fixtures", index)

    def _check_mail_service(self) -> None:
        if self.mode == "real":
            raise Invalid("an smtp service passes no mail on; remove 'mode'", "mode")
        for key, given in (("fixtures", self.fixtures), ("request_defaults", self.request_defaults.headers)):
            if given:
                raise Invalid(f"an smtp service only accepts mail, and accepts all; remove '{key}'", key)
        force_setattr(self, "mode", "mocked")

    @property
    def offered_at(self) -> Address:
        return Address.parse(self.address)


def _why_not_together(one: Service, other: Service) -> str | None:
    if not (one.proto and other.proto):
        return "each must be unique, unless both services are grpc"
    if one.proto.service == other.proto.service:
        return f"both are {one.proto.service}, so keep one"
    return "give both services the same 'tls'" if one.tls != other.tls else None


class EnvironmentSpec(Model, frozen=True):
    services: Annotated[tuple[Service, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        require_unique([service.id for service in self.services], "the id", "services")
        at: dict[str, list[Service]] = {}
        for index, service in enumerate(self.services):
            for earlier in at.setdefault(service.address.lower(), []):
                if why := _why_not_together(earlier, service):
                    raise Invalid(f"the address '{service.address}' is given twice; {why}", "services", index)
            at[service.address.lower()].append(service)


class Request(PerProtocol, frozen=True):
    role = "request"
    http: wire.HttpRequest | None = None
    grpc: GrpcRequest | None = None
    exec: wire.ExecRequest | None = None


class CountRange(Model, frozen=True, rename=lambda name: f"${name}"):
    gte: Count | None = None
    gt: Count | None = None
    lte: Count | None = None
    lt: Count | None = None

    def __post_init__(self) -> None:
        if any(map(is_template, (self.gte, self.gt, self.lte, self.lt))):
            return
        if self.most is None and not self.least:
            raise Invalid("every count is in this range, so it checks nothing; give $gte above 0, or $lte")
        if self.most is not None and self.most < self.least:
            raise Invalid("no count is in this range; correct its bounds")

    @property
    def least(self) -> int:
        return max(self.gte or 0, 0 if self.gt is None else self.gt + 1)

    @property
    def most(self) -> int | None:
        bounds = (self.lte, None if self.lt is None else self.lt - 1)
        return min((bound for bound in bounds if bound is not None), default=None)


class ExpectedCall(PerProtocol, frozen=True):
    role = "call"
    service_id: Text
    count: Count | CountRange | None = None
    capture: Captures = {}
    http: wire.HttpPattern | None = None
    grpc: GrpcPattern | None = None
    smtp: SmtpPattern | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_free_names(self.capture, "capture")
        if self.capture and not templates_in(self.count) and not self.least:
            raise Invalid("there may be no call to capture from; expect at least one", "capture")

    @property
    def least(self) -> int:
        return self.count.least if isinstance(self.count, CountRange) else 1 if self.count is None else self.count

    @property
    def most(self) -> int | None:
        return self.count.most if isinstance(self.count, CountRange) else self.count


class Expect(PerProtocol, frozen=True):
    role = "expect"
    http: wire.HttpExpect | None = None
    grpc: GrpcExpect | None = None
    exec: wire.ExecExpect | None = None
    calls: tuple[ExpectedCall, ...] = ()
    calls_in_order: bool = False
    no_other_calls: bool = False
    within: Duration | None = None

    @property
    def concerns_calls(self) -> bool:
        return bool(self.calls) or self.no_other_calls


Checks = Annotated[Expect, Meta(extra={"check": True})]


class Origin(NamedTuple):
    """`lines` places the parts of a step that are checked later."""

    file: str
    line: int
    lines: dict[tuple[str | int, ...], int]


class Scope(Struct, frozen=True):
    """The values of a case, or those that a `use` gives."""

    values: dict[str, Any]
    file: str


class Step(Struct, frozen=True):
    """`scopes` run from the outermost inward."""

    request: Request
    expect: Expect
    capture: dict[str, Capture]
    eventually: float | None
    name: str
    origin: Origin
    scopes: tuple[Scope, ...]
    has_templates: bool

    @property
    def captured(self) -> list[str]:
        return [*self.capture, *(name for call in self.expect.calls for name in call.capture)]


class TestSpec(Struct, frozen=True):
    """One case of a Test, as it runs. The steps of `cleanup` run whatever happens."""

    steps: tuple[Step, ...]
    cleanup: tuple[Step, ...] = ()
    tags: tuple[str, ...] = ()
    timeout: float = 30.0
    fixtures: dict[str, tuple[Fixture, ...]] = {}
    case: Scope | None = None
    skip: str | None = None
    written: Any = None

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return self.steps + self.cleanup


class TestSuiteSpec(Model, frozen=True):
    selectors: Selectors


class Envelope(Model, Generic[Spec], frozen=True):
    """A resource as it is written."""

    kind: str
    spec: Spec
    name: Text | None = None
    version: Semver | None = None
    description: Prose = ""
    id: Text | None = None
    created_at: str | None = None
    updated_at: str | None = None


class Resource(Struct, Generic[Spec], frozen=True):
    """A resource as it is loaded. `lines` places the parts of its spec that are checked later."""

    kind: str
    name: str
    spec: Spec
    file: str
    line: int
    id: str | None = None
    lines: dict[tuple[str | int, ...], int] = {}
    has_templates: bool = False

    def line_of(self, *path: str | int) -> int:
        return self.lines.get(path, self.line)


Environment = Resource[EnvironmentSpec]
Test = Resource[TestSpec]


class TestPlan(Struct, frozen=True):
    """The Tests of one run, each once, and the names that each TestSuite chose."""

    environment: Environment | None = None
    tests: tuple[Test, ...] = ()
    suites: tuple[tuple[Resource[TestSuiteSpec], list[str]], ...] = ()
    skipped: tuple[Test, ...] = ()
    before_all: Test | None = None

    @property
    def steps(self) -> list[Step]:
        return [step for test in (self.before_all, *self.tests) if test for step in test.spec.all_steps]

    @property
    def services(self) -> tuple[Service, ...]:
        return self.environment.spec.services if self.environment else ()
