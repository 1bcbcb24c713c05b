"""Finished trials as TestExecutions: bounded in size, and with credentials masked."""

from collections.abc import Sequence
from typing import Any

from harness.declarative.trial import Exchange, Trial
from harness.matching.json import bounded
from harness.model.resources import Resource
from harness.model.result import CallRecord, State, StepRecord, TestExecution, TestSuiteExecution, worst
from harness.protocols.journal import Call, Observed
from harness.store.redaction import Redactor, as_data
from harness.system.paths import shown

MAX_CALLS_SHOWN = 100
MAX_FIELD_BYTES = 16 << 10


def _described(seen: Observed) -> dict[str, Any]:
    return {name: bounded(value, MAX_FIELD_BYTES) for name, value in seen.describe().items()}


def call_record(call: Call, redactor: Redactor) -> CallRecord:
    request = redactor.headers_in(_described(call.request))
    return CallRecord(call.service_id, call.protocol, call.at, call.request.summary, request, call.outcome)


def _step_record(exchange: Exchange, redactor: Redactor) -> StepRecord:
    response = {exchange.step.request.protocol: _described(exchange.response)} if exchange.response else None
    parts = as_data(exchange.step.request), as_data(exchange.step.expect), response
    request, expect, response = map(redactor.headers_in, parts)
    return StepRecord(request, expect, response, exchange.attempts)


def state_of(trial: Trial) -> State:
    return "error" if trial.error else "failed" if trial.deviations else "passed"


def test_execution(trial: Trial, calls: Sequence[Call], redactor: Redactor) -> TestExecution:
    *earlier, last = [_step_record(exchange, redactor) for exchange in trial.exchanges] or [StepRecord(None, None)]
    execution = TestExecution(
        id=trial.id,
        test_name=trial.test.name,
        status=state_of(trial),
        file=shown(trial.test.file),
        line=trial.test.line,
        started_at=trial.started_at,
        finished_at=trial.finished_at,
        seconds=round(trial.finished_at - trial.started_at, 4) if trial.started_at and trial.finished_at else 0.0,
        request=last.request,
        response=last.response,
        expect=last.expect,
        earlier_steps=earlier,
        calls=[call_record(call, redactor) for call in calls[:MAX_CALLS_SHOWN]],
        calls_omitted=max(0, len(calls) - MAX_CALLS_SHOWN),
        deviations=[redactor.deviation(found) for found in trial.deviations],
        error=trial.error,
    )
    masked: TestExecution = redactor.everywhere(execution)
    return masked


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
