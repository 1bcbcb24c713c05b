"""What the services logged while each red Test ran."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from harness.declarative.runner import LOG_LAG_SECONDS
from harness.families.base import Family
from harness.model.result import Result, TestExecution

_MOST_TESTS = 30
# By execution, and then by service.
TestLogs = Mapping[str, dict[str, str]]


def _spans(test: TestExecution) -> list[tuple[float, float]]:
    """Its own time, and the moment of a call that came after it. Other Tests may have run in between."""
    end = (test.finished_at or 0) + LOG_LAG_SECONDS
    late = max([0, *(call.at for call in test.calls)])
    return [(test.started_at or 0, end), (max(end, late - LOG_LAG_SECONDS), late + LOG_LAG_SECONDS)]


async def logs_of_red_tests(families: Sequence[Family], tests: Sequence[TestExecution]) -> TestLogs:
    red = [test for test in tests if test.status != "passed" and test.started_at][:_MOST_TESTS]
    logs: dict[str, dict[str, str]] = {test.id: {} for test in red}
    for family in families if red else ():
        for service, texts in (await family.logs_during([span for test in red for span in _spans(test)])).items():
            for test, own, late in zip(red, texts[::2], texts[1::2], strict=True):
                text = "\n".join(filter(None, (own, late)))
                logs[test.id] |= {service: text} if text else {}
    return logs


def with_logs(result: Result, logs: TestLogs) -> Result:
    return replace(result, tests=[replace(one, logs=logs[one.id]) if logs.get(one.id) else one for one in result.tests])
