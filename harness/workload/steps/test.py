"""test: runs Tests now, rather than after the last step."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from harness.model.base import Text
from harness.model.workload import WorkloadStep
from harness.workload.run import WorkloadRun


class RunTests(WorkloadStep, frozen=True):
    test: Text | Annotated[tuple[Text, ...], Meta(min_length=1)]

    def test_paths(self) -> Sequence[str]:
        return [self.test] if isinstance(self.test, str) else self.test

    async def run(self, workload: WorkloadRun) -> None:
        at_path = workload.context.scenario.workload_tests
        await workload.run_tests([name for path in self.test_paths() for name in at_path[path]])
