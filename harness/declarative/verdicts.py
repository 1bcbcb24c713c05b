"""What the calls of a round mean for its Tests."""

import dataclasses
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from harness.declarative.records import Records
from harness.declarative.runner import MAX_DEVIATIONS
from harness.declarative.trial import Trial
from harness.declarative.windows import Windows, is_named, needs_windows
from harness.model.base import format_duration, plural
from harness.model.result import Trouble
from harness.protocols.calls import Call, CallLog
from harness.protocols.journal import EXECUTION_HEADER


def closed(trial: Trial, windows: Windows) -> Trial:
    calls = windows.log.by_test.get(trial.id, [])
    misses = list({call.miss.message: call.miss for call in calls if call.miss}.values())
    of_calls = list(trial.open_calls.deviations(calls)) if trial.open_calls and not trial.error else []
    if of_calls and trial.waited_out:
        waited = f"; waited {format_duration(windows.rule.deadline)} (settle.deadline)"
        of_calls[0] = replace(of_calls[0], message=of_calls[0].message + waited)
    error = trial.error
    if trial.started_at is None or trial.finished_at is None:
        error = "the run ended before this test did"
    elif (call := windows.anonymous_since(trial.started_at)) and needs_windows(trial.test):
        error = error or (
            f"{call.service_id} got {call.request.summary} without {EXECUTION_HEADER}, a test's traceparent or its "
            "{{ unique }}, so it could belong to this test; have the application pass one on, or run with --jobs 1"
        )
    if not (misses or of_calls or error):
        return trial
    return dataclasses.replace(trial, deviations=[*misses, *trial.deviations, *of_calls][:MAX_DEVIATIONS], error=error)


def exceeded_late(trial: Trial, calls: Sequence[Call], late: Collection[Call]) -> Trial | None:
    """Right systems say goodbye, so all that counts is a call that takes an entry above its count."""
    if not trial.open_calls or not any(call in late for call in calls):
        return None
    found = [replace(one, message=f"{one.message}; it came in the stop") for one in trial.open_calls.excesses(calls)]
    return dataclasses.replace(trial, deviations=found) if found else None


def rests_on_timing(trial: Trial, windows: Windows) -> bool:
    if trial.by_timing or windows.parallel or not trial.open_calls:
        return trial.by_timing
    expect, calls = trial.test.spec.all_steps[-1].expect, windows.log.by_test[trial.id]
    matched = zip(expect.calls, trial.open_calls.matching(calls), strict=False)
    return expect.no_other_calls or any(
        not is_named(entry) and not (found and all(calls[index].named_by for index in found))
        for entry, found in matched
    )


def call_troubles(log: CallLog, records: Records) -> list[Trouble]:
    troubles = []
    if misses := [call for call in log.outside_tests if call.miss]:
        more = f" (and {plural(len(misses) - 1, 'more call')})" if misses[1:] else ""
        troubles.append(Trouble(f"outside any test, {records.miss_text(misses[0])}{more}", "verify", status="failed"))
    if log.overflowed:
        troubles.append(
            Trouble("the boundaries saw more than 1,000,000 calls or 1 GiB, so not all were kept", "verify")
        )
    return troubles
