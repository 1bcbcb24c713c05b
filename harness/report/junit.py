"""junit.xml."""

from collections.abc import Sequence

from harness.model.result import Result, TestExecution, worst
from harness.report.blocks import test_blocks
from harness.report.markup import Markup, tag
from harness.report.text import account, render_blocks

_ELEMENTS = {"failed": "failure", "error": "error"}


def _case(
    name: str, suite: str, seconds: float, problem: Markup | None, file: str | None, line: int | None = None
) -> list[str | None]:
    return [tag("testcase", problem, name=name, classname=suite, time=f"{seconds:.3f}", file=file, line=line), "\n"]


def _test_case(test: TestExecution, suite: str) -> list[str | None]:
    element = _ELEMENTS.get(worst([test.status]))
    problem = tag(element, render_blocks(test_blocks(test)), message=test.cause[:1000]) if element else None
    return _case(test.test_name, suite, test.seconds, problem, test.file, test.line)


def _suite(result: Result) -> Markup:
    """The run is a case of its own unless its Tests are the whole story, so that no red run can read as green."""
    cases = [_test_case(test, result.scenario) for test in result.tests]
    statuses = [worst([test.status]) for test in result.tests]
    if result.oracle or result.troubles or result.verified_by_script or not cases or worst(statuses) != result.status:
        element = _ELEMENTS.get(result.status)
        problem = tag(element, account(result), message=result.reason[:1000]) if element else None
        cases.insert(0, _case(result.scenario, result.scenario, result.seconds, problem, result.file))
        statuses.append(result.status)
    for name, why in (result.skipped or {}).items():
        cases.append(_case(name, result.scenario, 0, tag("skipped", message=why), None))
    counts = {"skipped": len(result.skipped)} if result.skipped else {}
    counts |= {"tests": len(cases), "failures": statuses.count("failed"), "errors": statuses.count("error")}
    return tag("testsuite", "\n", cases, name=result.scenario, time=f"{result.seconds:.3f}", **counts)


def junit(name: str, results: Sequence[Result]) -> str:
    seconds = sum(result.seconds for result in results)
    suites = tag("testsuites", "\n", ([_suite(result), "\n"] for result in results), name=name, time=f"{seconds:.3f}")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{suites}\n'
