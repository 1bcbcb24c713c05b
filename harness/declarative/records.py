"""Finished trials and calls as they are stored: bounded in size, and with credentials masked."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from harness.declarative.trial import Trial
from harness.matching.json import bounded, encode
from harness.model.resources import Resource, Step
from harness.model.result import CallRecord, StepRecord, TestExecution, TestSuiteExecution, worst
from harness.protocols.calls import SET_ASIDE, Call, Observed
from harness.store.credentials import Credentials, as_data
from harness.store.masking import Masker
from harness.system.paths import shown

MAX_CALLS_SHOWN = 100
MAX_FIELD_BYTES = 16 << 10


def _described(seen: Observed) -> dict[str, Any]:
    """Headers stay whole, since credentials are found by their names."""
    return {
        name: v if name in ("headers", "metadata") else bounded(v, MAX_FIELD_BYTES)
        for name, v in seen.describe().items()
    }


def step_record(step: Step, response: Observed | None, attempts: int) -> StepRecord:
    """Made as the step ends, so that its response need not be kept."""
    described = {step.request.protocol: _described(response)} if response else None
    return StepRecord(as_data(step.request), as_data(step.expect), described, attempts)


class Records:
    """It learns each credential that it masks, since a body or a log may echo one."""

    def __init__(self, masker: Masker, credentials: Credentials) -> None:
        self._masker = masker
        self._credentials = credentials

    @property
    def masker(self) -> Masker:
        """With all that has been learned."""
        self._masker = self._masker.including(self._credentials.learned)
        return self._masker

    def _masked(self, data: Any) -> Any:
        return self._credentials.masked_within(data, self._masker.mask)

    def call(self, call: Call) -> CallRecord:
        request = self._masked(_described(call.request))
        response = self._masked(_described(call.response)) if call.response else UNSET
        summary = call.request.summary
        return CallRecord(
            call.service_id, call.protocol, call.at, summary, request, call.outcome, response, call.answered_at or UNSET
        )

    def call_lines(self, calls: Iterable[Call]) -> Iterator[bytes]:
        """One that is set aside is not stored, but its credentials are learned."""
        records = ((call, self.call(call)) for call in calls)
        return (encode(record) + b"\n" for call, record in records if call.tests != (SET_ASIDE,))

    def miss_text(self, call: Call) -> str:
        assert call.miss
        self.call(call)
        return self.masker.text(self._credentials.masked_deviations([call.miss], self._masker.mask)[0].message)

    def _step(self, step: StepRecord) -> StepRecord:
        request, expect, response = map(self._masked, (step.request, step.expect, step.response))
        return replace(step, request=request, expect=expect, response=response)

    def execution(self, trial: Trial, calls: Sequence[Call]) -> TestExecution:
        """What it has learned is masked elsewhere in the execution only by `masker`."""
        *earlier, last = list(map(self._step, trial.steps)) or [StepRecord(None, None)]
        is_red = trial.error or trial.deviations
        step = trial.step if is_red and len(trial.test.spec.all_steps) > 1 else None
        place = step.origin if step else trial.test
        seconds = trial.finished_at - trial.started_at if trial.started_at and trial.finished_at else 0.0
        return TestExecution(
            id=trial.id,
            test_name=trial.test.name,
            status="error" if trial.error else "failed" if trial.deviations else "passed",
            file=shown(place.file),
            line=place.line,
            step=step.name if step and step.name else UNSET,
            started_at=trial.started_at,
            finished_at=trial.finished_at,
            seconds=round(max(0.0, seconds - trial.seconds_waited), 4),
            request=last.request,
            response=last.response,
            expect=last.expect,
            earlier_steps=earlier,
            calls=list(map(self.call, calls[:MAX_CALLS_SHOWN])),
            calls_omitted=max(0, len(calls) - MAX_CALLS_SHOWN),
            deviations=self._credentials.masked_deviations(trial.deviations, self._masker.mask),
            error=trial.error,
        )


def suite_execution(execution_id: str, suite: Resource[Any], tests: list[TestExecution]) -> TestSuiteExecution:
    states = [test.status for test in tests]
    return TestSuiteExecution(
        id=execution_id,
        testsuite_name=suite.name,
        status=worst(states),
        started_at=min((test.started_at for test in tests if test.started_at), default=None),
        finished_at=max((test.finished_at for test in tests if test.finished_at), default=None),
        total=len(tests),
        passed=states.count("passed"),
        failed=states.count("failed"),
        errors=states.count("error"),
        test_ids=[test.id for test in tests],
    )
