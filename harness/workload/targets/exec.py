"""exec: writes to the standard input of one command in a service."""

import shlex
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from harness.model.base import Command, Model, Text, argv
from harness.model.workload import Send
from harness.workload.run import WorkloadRun
from harness.workload.targets.lines import Line, LineTarget, to_command


class Reader(Model, frozen=True):
    service: Text
    command: Command
    line: Line | None = None


class ExecTarget(LineTarget, frozen=True):
    exec: Reader

    def services(self) -> Sequence[str]:
        return [self.exec.service]

    def route(self) -> tuple[str, ...]:
        return self.exec.service, shlex.join(argv(self.exec.command))

    def line_template(self) -> str | None:
        return self.exec.line or self.line

    def open(self, workload: WorkloadRun, notes: list[str]) -> AbstractAsyncContextManager[Send]:
        return to_command(workload.family, self.exec.service, argv(self.exec.command), self.line_template())
