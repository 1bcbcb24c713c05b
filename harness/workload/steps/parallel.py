"""parallel: runs steps together."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from harness.model.workload import WorkloadStep
from harness.system.waiting import together
from harness.workload.run import WorkloadRun


class Parallel(WorkloadStep, frozen=True):
    parallel: Annotated[tuple[WorkloadStep, ...], Meta(min_length=1)]

    def inner_steps(self) -> Sequence[WorkloadStep]:
        return self.parallel

    async def run(self, workload: WorkloadRun) -> None:
        await together(*(step.run(workload) for step in self.parallel))
