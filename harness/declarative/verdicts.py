"""What the calls of a round mean for its Tests."""

import dataclasses
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from harness.declarative.records import Records
from harness.declarative.trial import Trial
from harness.declarative.windows import Windows, is_named, needs_windows
from harness.model.base import format_duration, plural
from harness.model.errors import RunError
from harness.model.result import Deviation, Trouble
from harness.protocols.calls import Call, CallLog
from harness.protocols.journal import EXECUTION_HEADER

MAX_DEVIATIONS = 50


def of_calls(trial: Trial, windows: Windows) -> list[Deviation]:
    """Raises RunError where a check would hold only because something could not be read."""
    expected, calls = trial.open_calls, windows.log.by_test.get(trial.id, [])
    if expected is None:
        return []
    # Nothing names what cannot be read, so without windows it could be any Test's that had begun.
    by_time = windows.parallel or not needs_windows(trial.test)
    since = trial.started_at or 0
    unread = [one for one in windows.log.unreadable if (one.at >= since if by_time else one.test == trial.id)]
    if found := list(expected.deviations(calls)):
        remarks = [
            f"{one.service_id} got {one.what}"
            for one in unread
            if found[0].field.startswith(f"calls.{one.service_id}.")
        ]
        waited = [f"waited {format_duration(windows.rule.deadline)} (settle.deadline)"] if trial.waited_out else []
        return [replace(found[0], message="; ".join([found[0].message, *remarks[:1], *waited])), *found[1:]]
    for one in (one for one in unread if expected.forbids_at(one.service_id)):
        raise RunError(f"nothing shows that a forbidden call was not made, since {one.service_id} got {one.what}")
    for why in expected.undecided(calls):
        raise RunError(why)
    return []


def closed(trial: Trial, windows: Windows) -> Trial:
    calls, error, found = windows.log.by_test.get(trial.id, []), trial.error, []
    misses = list({call.miss.message: call.miss for call in calls if call.miss}.values())
    try:
        found = [] if error else of_calls(trial, windows)
    except RunError as failure:
        error = None if misses or trial.deviations else str(failure)
    if trial.started_at is None or trial.finished_at is None:
        error = "the run ended before this test did"
    elif (call := windows.anonymous_since(trial.started_at)) and needs_windows(trial.test):
        error = error or (
            f"{call.service_id} got {call.request.summary} without {EXECUTION_HEADER}, a test's traceparent or its "
            "{{ unique }}, so it could belong to this test; have the application pass one on, or run with --jobs 1"
        )
    if not (misses or found or error):
        return trial
    return dataclasses.replace(trial, deviations=[*misses, *trial.deviations, *found][:MAX_DEVIATIONS], error=error)


def exceeded_late(trial: Trial, calls: Sequence[Call], late: Collection[Call]) -> Trial | None:
    """Right systems say goodbye, so all that counts is a call that takes an entry above its count."""
    if not trial.open_calls or not any(call in late for call in calls):
        return None
    try:
        found = [
            replace(one, message=f"{one.message}; it came in the stop") for one in trial.open_calls.excesses(calls)
        ]
    except RunError as error:
        return dataclasses.replace(trial, error=str(error))
    return dataclasses.replace(trial, deviations=found) if found else None


def rests_on_timing(trial: Trial, windows: Windows) -> bool:
    if trial.by_timing or windows.parallel or not trial.open_calls or trial.error:
        return trial.by_timing
    step, calls = trial.test.spec.steps[-1], windows.log.by_test[trial.id]
    expect = step.expect
    matched = zip(expect.calls, trial.open_calls.matching(calls), strict=False)
    return expect.no_other_calls or any(
        not is_named(entry, step) and not (found and all(calls[index].named_by for index in found))
        for entry, found in matched
    )


def call_troubles(log: CallLog, records: Records) -> list[Trouble]:
    troubles = [Trouble(failure, "verify") for failure in log.failures[:1]]
    if misses := [call for call in log.outside_tests if call.miss]:
        more = f" (and {plural(len(misses) - 1, 'more call')})" if misses[1:] else ""
        troubles.append(Trouble(f"outside any test, {records.miss_text(misses[0])}{more}", "verify", status="failed"))
    if log.overflowed:
        troubles.append(
            Trouble("the boundaries saw more than 1,000,000 calls or 1 GiB, so not all were kept", "verify")
        )
    return troubles
