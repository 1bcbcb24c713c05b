"""`--test`: some of a scenario's Tests, without its workload, oracle or `verify.sh`."""

import dataclasses
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from harness.load.scenario import Scenario
from harness.model.base import plural
from harness.model.errors import Refused, suggestion


def _chooses(pattern: str, name: str) -> bool:
    """The brackets of a case are not a glob's."""
    glob = re.sub(r"\[", "[[]", pattern)
    return any(fnmatchcase(one, glob) for one in (name, name.partition("[")[0]))


def only_tests(scenario: Scenario, patterns: Sequence[str]) -> Scenario:
    plan = scenario.tests
    names = [test.name for test in plan.tests]
    for pattern in (pattern for pattern in patterns if not any(_chooses(pattern, name) for name in names)):
        skipped = next((test for test in plan.skipped if _chooses(pattern, test.name)), None)
        remedy = f"{skipped.name} is skipped ({skipped.spec.skip})" if skipped else suggestion(pattern, names)
        raise Refused.because(f"{scenario.id} has no Test to run for '{pattern}'; {remedy}")
    chosen = tuple(test for test in plan.tests if any(_chooses(pattern, test.name) for pattern in patterns))
    part = f"{len(chosen)} of {plural(len(names), 'test')}"
    return dataclasses.replace(scenario, tests=replace(plan, tests=chosen, suites=(), skipped=()), part=part)
