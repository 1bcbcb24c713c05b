"""exec: runs a command in a service."""

from collections.abc import Sequence

from harness.model.base import argv
from harness.model.wire import ExecRequest
from harness.model.workload import WorkloadStep
from harness.workload.run import WorkloadRun


class Exec(WorkloadStep, frozen=True):
    exec: ExecRequest

    def services(self) -> Sequence[str]:
        return [self.exec.service]

    async def run(self, workload: WorkloadRun) -> None:
        output = await workload.family.execute(self.exec.service, argv(self.exec.command))
        with workload.context.log("run_workload").open("a", encoding="utf-8") as log:
            log.write(output.stdout + output.stderr)
        output.checked(f"the command in {self.exec.service}")
