"""Targets that take a line for each event: a file, a TCP port, or a command's standard input."""

import asyncio
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from harness.families.base import Family
from harness.families.context import Context
from harness.model.base import Address, format_duration
from harness.model.errors import RunError
from harness.system.processes import tail_of
from harness.system.waiting import until
from harness.workload.events import Batch

Send = Callable[[Batch], Awaitable[None]]


@asynccontextmanager
async def to_file(context: Context, file: str, line: str | None) -> AsyncIterator[Send]:
    path = context.results / file
    path.parent.mkdir(parents=True, exist_ok=True)

    async def send(batch: Batch) -> None:
        # Opened each time, as a service that reopens its log after a rotation.
        with path.open("ab") as log:
            log.write(batch.text(line))

    yield send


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

    async def send(batch: Batch) -> None:
        data = batch.text(line)
        try:
            stdin.write(data)
            await stdin.drain()
        except (ConnectionError, RuntimeError):
            raise await ended(" before it had read every event") from None

    yield send
    stdin.close()
    if await child.wait():
        raise await ended("")


@asynccontextmanager
async def to_tcp(context: Context, address: Address, line: str | None) -> AsyncIterator[Send]:
    """Reconnects, and sends nothing twice: what a dropped connection swallowed shows as missing."""
    patience = context.scenario.layout.settings.settle.deadline
    connection: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def connected() -> bool:
        nonlocal connection
        if connection is None or connection[0].at_eof() or connection[1].is_closing():
            connection = None
            with suppress(OSError):
                connection = await asyncio.wait_for(
                    asyncio.open_connection(*await context.addresses.resolve(address)), 2
                )
        return connection is not None

    async def send(batch: Batch) -> None:
        if not await until(connected, patience):
            raise RunError(f"{address} accepted no connection in {format_duration(patience)}")
        assert connection
        with suppress(ConnectionError):
            connection[1].write(batch.text(line))
            await connection[1].drain()

    yield send
    if connection:
        connection[1].close()
        with suppress(ConnectionError):
            await connection[1].wait_closed()
