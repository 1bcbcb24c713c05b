"""fault: injects one of the table of faults."""

import asyncio
from collections.abc import Sequence

from harness.load.layout import Layout
from harness.model.oracle import OracleConfig
from harness.model.workload import FaultAction, WorkloadStep
from harness.workload.run import WorkloadRun


class Inject(WorkloadStep, frozen=True):
    fault: FaultAction

    def services(self) -> Sequence[str]:
        return self.fault.services()

    def check(self, layout: Layout, oracle: OracleConfig | None) -> None:
        self.fault.check(layout, oracle)

    async def run(self, workload: WorkloadRun) -> None:
        if self.fault.after:
            await asyncio.sleep(self.fault.after)
        await workload.inject(self.fault)
