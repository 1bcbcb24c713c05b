"""Finished trials as TestExecutions: bounded in size, and with credentials masked."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.declarative.trial import Exchange, Trial
from harness.matching.json import bounded
from harness.model.resources import Resource
from harness.model.result import CallRecord, Deviation, State, StepRecord, TestExecution, TestSuiteExecution, worst
from harness.protocols.journal import Call, Observed
from harness.store.masking import Masker

MAX_CALLS_SHOWN = 100
MAX_FIELD_BYTES = 16 << 10
_CREDENTIALS = frozenset(("authorization", "proxy-authorization", "cookie", "set-cookie"))
_SHORTEST_CREDENTIAL = 6


def as_data(part: Any) -> Any:
    return msgspec.to_builtins(part, builtin_types=[Decimal])


def _described(seen: Observed) -> dict[str, Any]:
    return {name: bounded(value, MAX_FIELD_BYTES) for name, value in seen.describe().items()}


class Redactor:
    """Masks credential headers where they stand, and learns them, since a body or a log may echo one."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.learned: set[str] = set()

    def headers_in(self, data: Any) -> Any:
        if isinstance(data, list | tuple):
            return [self.headers_in(item) for item in data]
        if not isinstance(data, dict):
            return data
        clean = dict(data)
        for key, item in data.items():
            if key in ("headers", "metadata") and isinstance(item, dict):
                clean[key] = {name: self.masked(v) if name.lower() in _CREDENTIALS else v for name, v in item.items()}
            elif key not in ("body", "body_contains", "message", "messages", "message_contains"):
                clean[key] = self.headers_in(item)
        return clean

    def masked(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.masked(item) for item in value]
        if not isinstance(value, str):
            return value
        self.learned.update(part for part in _secret_parts(value) if len(part) >= _SHORTEST_CREDENTIAL)
        return self._masker.mask(value)

    def deviation(self, found: Deviation) -> Deviation:
        """A credential too short to be searched for may still stand in the message, in quotes."""
        message = found.message
        if re.search(rf"(headers|metadata)\.({'|'.join(_CREDENTIALS)})", message, re.IGNORECASE):
            message = re.sub(r'"([^"]*)"', lambda quoted: f'"{self._masker.mask(quoted[1])}"', message)
        if found.field.rpartition(".")[2].lower() not in _CREDENTIALS:
            return replace(found, message=message)
        return Deviation(found.field, self.masked(found.expected), self.masked(found.actual), message)

    def everywhere(self, value: Any) -> Any:
        return self._masker.including(self.learned).within(value)


def _secret_parts(header: str) -> Iterator[str]:
    yield header
    yield header.rpartition(" ")[2] if ";" not in header else ""
    for name, value in re.findall(r"([^=; ]+)=([^;]+)", header):
        if name.lower() not in ("path", "domain", "expires", "samesite", "max-age"):
            yield value


def call_record(call: Call, redactor: Redactor) -> CallRecord:
    request = redactor.headers_in(_described(call.request))
    return CallRecord(call.service_id, call.protocol, call.at, call.request.summary, request, call.outcome)


def _step_record(exchange: Exchange, redactor: Redactor) -> StepRecord:
    response = {exchange.step.request.protocol: _described(exchange.response)} if exchange.response else None
    parts = as_data(exchange.step.request), as_data(exchange.step.expect), response
    request, expect, response = map(redactor.headers_in, parts)
    return StepRecord(request, expect, response, exchange.attempts)


def test_execution(trial: Trial, calls: Sequence[Call], redactor: Redactor) -> TestExecution:
    *earlier, last = [_step_record(exchange, redactor) for exchange in trial.exchanges] or [StepRecord(None, None)]
    state: State = "error" if trial.error else "failed" if trial.deviations else "passed"
    execution = TestExecution(
        id=trial.id,
        test_name=trial.test.name,
        status=state,
        file=trial.test.file,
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
