"""From the parts of a result to its verdict. Every way to a status goes through here."""

from msgspec.structs import replace

from harness.model.base import plural
from harness.model.result import Closing, Result, Status, worst

_AFTER_JUDGING = ("collect", "down")


def conclude(result: Result) -> Result:
    status, reason = _verdict(result)
    reason += f" (only a part of the scenario was run: {result.part})" if result.part else ""
    errors = [trouble.message for trouble in result.troubles if trouble.status == "error"]
    error = reason if status == "error" else next(iter(errors), None)
    return replace(result, status=status, passed=status == "passed", reason=reason, error=error)


def _verdict(result: Result) -> tuple[Status, str]:
    early = [t for t in result.troubles if t.signal or t.phase not in _AFTER_JUDGING]
    # An error is the cause of what else is wrong. Of a failure, the oracle and the Tests say most.
    outcomes: list[tuple[Status, str]] = [(t.status, t.message) for t in early if t.status == "error"]
    outcomes += _checks(result) + [(t.status, t.message) for t in early if t.status != "error"]
    status = worst(status for status, _ in outcomes)
    # Trouble in tidying up spoils a pass, but must not hide what the system did wrong.
    if status == "passed" and result.troubles:
        return "error", result.troubles[0].message
    if not outcomes:
        return "error", "nothing was checked"
    if status == "passed" and result.phases and all(phase.name != "verify" for phase in result.phases):
        return "error", "the run never reached verify"
    return status, "; ".join(reason for outcome, reason in outcomes if outcome == status)


def _seconds(window: float) -> str:
    return f"{window * 1000:.0f} ms" if window < 1 else f"{round(window, 1):g} s"


def _basis_of_rows(closing: Closing) -> str:
    if closing.row_window is None:
        return ""
    quiet, stop = f"{_seconds(closing.row_window)} of quiet", "a clean stop" if closing.clean_stop else None
    if not closing.marked:
        return f"nothing more came in {quiet}" + (f" or in {stop}" if stop else "")
    if closing.marked == closing.paths:
        return f"nothing more came after a marker and {stop or quiet}"
    marker = f"a marker on {closing.marked} of {closing.paths} paths"
    return f"nothing more came after {marker}" + (f", {quiet} and {stop}" if stop else f" and {quiet}")


def _basis_of_calls(closing: Closing | None) -> str:
    if not closing or not closing.tests_by_timing or closing.call_window is None:
        return ""
    return (
        f"; {closing.tests_by_timing} had calls that were told apart by timing alone ({_seconds(closing.call_window)})"
    )


def _checks(result: Result) -> list[tuple[Status, str]]:
    checks: list[tuple[Status, str]] = []
    if result.oracle:
        basis = _basis_of_rows(result.closing) if result.oracle.passed and result.closing else ""
        joint = "; " if result.oracle.source or ";" in result.oracle.reason else ", and "
        reason = f"{result.oracle.reason}{joint}{basis}" if basis else result.oracle.reason
        checks.append(("passed" if result.oracle.passed else "failed", reason))
    if result.tests:
        status = worst(test.status for test in result.tests)
        total = plural(len(result.tests), "test")
        skipped = f", and {len(result.skipped)} skipped" if result.skipped else ""
        if status == "passed":
            checks.append((status, f"{total} passed{skipped}{_basis_of_calls(result.closing or None)}"))
        else:
            red = [test for test in result.tests if worst([test.status]) == status]
            verb = "failed" if status == "failed" else "could not be judged"
            checks.append((status, f"{len(red)} of {total} {verb}: {red[0].test_name}: {red[0].cause}"))
    if result.verified_by_script:
        checks.append(("passed", "verify.sh passed"))
    return checks
