"""What the targets that take a line for each event share."""

import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated

from harness.families.base import Family
from harness.model.errors import RunError
from harness.model.workload import EmitTarget, PerEvent, Send
from harness.system.processes import tail_of
from harness.workload.events import Events

Line = Annotated[str, PerEvent]


class LineTarget(EmitTarget, frozen=True, kw_only=True):
    line: Line | None = None

    def line_template(self) -> str | None:
        return self.line


@asynccontextmanager
async def to_command(family: Family, service: str, command: Sequence[str], line: str | None) -> AsyncIterator[Send]:
    log = family.context.log("run_workload")
    with log.open("ab") as output:
        local = await family.exec_command(service, command)
        child = await family.context.processes.start(local, output, output, subprocess.PIPE)
    assert child.stdin
    stdin = child.stdin

    async def ended(when: str) -> RunError:
        return RunError(f"{command[0]} in {service} ended with exit code {await child.wait()}{when}", tail_of(log))

    async def send(events: Events) -> None:
        data = events.text(line)
        try:
            stdin.write(data)
            await stdin.drain()
        except (ConnectionError, RuntimeError):
            raise await ended(" before it had read every event") from None

    try:
        yield send
    finally:
        stdin.close()
    if await child.wait():
        raise await ended("")
