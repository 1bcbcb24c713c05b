"""The one structured result. Every report only presents it.

A field that a stored result may lack is UNSET by default, so that the result is written again as it was.
"""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

Status = Literal["passed", "failed", "error"]
State = Literal["scheduled", "running", "passed", "failed", "error"]
EXIT_CODES: dict[Status, int] = {"passed": 0, "failed": 1, "error": 3}
EXIT_REFUSED = 2
SCHEMA_VERSION = 1


def worst(statuses: Iterable[str]) -> Status:
    seen = set(statuses)
    if seen - {"passed", "failed"}:
        return "error"
    return "failed" if "failed" in seen else "passed"


class Phase(Struct, frozen=True):
    name: str
    status: Status
    seconds: float
    started_at: float = 0.0


class Trouble(Struct, frozen=True):
    """What went wrong in a phase, with the raw output that shows it."""

    message: str
    phase: str | None = None
    detail: str = ""
    status: Status = "error"
    signal: int | None = None


class Finding(Struct, frozen=True, omit_defaults=True):
    """One row, or a run of events from `first` to `last` of one source."""

    kind: str
    count: int
    message: str
    tolerated: bool = False
    source: str | None = None
    first: int | None = None
    last: int | None = None
    line: int | None = None
    field: str | None = None
    expected: Any = None
    actual: Any = None


class Strip(Struct, frozen=True):
    """One source's events in equal slices. In `marks`, `#` is a slice with a finding of that kind."""

    source: str | None
    events: int
    first: int
    last: int
    marks: dict[str, str]


class Judgement(Struct, frozen=True):
    policy: str
    passed: bool
    counts: dict[str, int]
    findings: list[Finding]
    broken: list[str] = []
    findings_omitted: int = 0
    strips: list[Strip] = []


class Mutation(Struct, frozen=True):
    kind: str
    field: str | None
    caught: bool
    tolerated: bool = False


class OracleResult(Struct, frozen=True):
    policy: str
    passed: bool
    reason: str
    sink: Judgement
    source: Judgement | None = None
    mutations: list[Mutation] | None = None


class Fault(Struct, frozen=True):
    """`emitted` gives, for each source, the first and last seq sent while the fault lasted."""

    kind: str
    target: str
    started_at: float
    ended_at: float
    emitted: dict[str, tuple[int, int]] = {}


class Deviation(Struct, frozen=True):
    field: str
    expected: Any
    actual: Any
    message: str


class CallRecord(Struct, frozen=True):
    service_id: str
    protocol: str
    at: float
    summary: str
    request: dict[str, Any]
    outcome: str | None = None
    response: dict[str, Any] | UnsetType = UNSET
    answered_at: float | UnsetType = UNSET


class StepRecord(Struct, frozen=True):
    request: Any
    expect: Any
    response: Any = None
    attempts: int = 1


class TestExecution(Struct, frozen=True):
    """`request`, `response` and `expect` are those of the last step that ran, and `step` is its name.

    `logs` has what each service logged meanwhile, if it is red.
    """

    id: str
    test_name: str
    status: State
    file: str | None = None
    line: int | None = None
    started_at: float | None = None
    finished_at: float | None = None
    seconds: float = 0.0
    request: Any = None
    response: Any = None
    expect: Any = None
    earlier_steps: list[StepRecord] = []
    calls: list[CallRecord] = []
    calls_omitted: int = 0
    deviations: list[Deviation] = []
    error: str | None = None
    step: str | UnsetType = UNSET
    logs: dict[str, str] | UnsetType = UNSET

    @property
    def cause(self) -> str:
        more = f" (and {len(self.deviations) - 1} more)" if self.deviations[1:] else ""
        return self.error or (self.deviations[0].message + more if self.deviations else "")


class TestSuiteExecution(Struct, frozen=True):
    id: str
    testsuite_name: str
    status: State
    started_at: float | None
    finished_at: float | None
    total: int
    passed: int
    failed: int
    errors: int
    test_ids: list[str]


class ServiceState(Struct, frozen=True):
    name: str
    state: str
    exit_code: int | None = None
    log_tail: str = ""


class Closing(Struct, frozen=True):
    """What a green verdict rests on. Of the events' `paths`, so many were `marked`: a marker came through each.

    The windows are in seconds. `tests_by_timing` had calls that only the window told apart.
    """

    paths: int = 0
    marked: int = 0
    row_window: float | None = None
    clean_stop: bool = False
    tests_by_timing: int = 0
    call_window: float | None = None


class Result(Struct, frozen=True, kw_only=True):
    """`status`, `passed`, `reason` and `error` follow from the rest; `conclude` sets them."""

    schema_version: int = SCHEMA_VERSION
    scenario: str
    status: Status = "error"
    passed: bool = False
    reason: str = ""
    phases: list[Phase] = []
    oracle: OracleResult | None = None
    tests: list[TestExecution] = []
    suites: list[TestSuiteExecution] = []
    error: str | None = None
    troubles: list[Trouble] = []
    verified_by_script: bool = False
    closing: Closing | UnsetType = UNSET
    # By Test, why it was skipped.
    skipped: dict[str, str] | UnsetType = UNSET
    # If only some Tests were run, how many of how many.
    part: str | UnsetType = UNSET
    faults: list[Fault] = []
    services: list[ServiceState] = []
    unused_fixtures: list[str] = []
    notes: list[str] = []
    id: str = ""
    file: str | None = None
    started_at: float = 0.0
    seconds: float = 0.0

    @property
    def exit_code(self) -> int:
        signals = [trouble.signal for trouble in self.troubles if trouble.signal]
        return 128 + signals[0] if signals else EXIT_CODES[self.status]
