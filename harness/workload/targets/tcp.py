"""tcp: writes to a port. It reconnects and sends nothing twice, so what a dropped connection swallowed is missing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from harness.model.base import Address, Text, format_duration
from harness.model.errors import RunError
from harness.model.wire import check_address
from harness.model.workload import Send
from harness.system.waiting import until
from harness.workload.events import Events
from harness.workload.run import WorkloadRun
from harness.workload.targets.lines import LineTarget


class TcpTarget(LineTarget, frozen=True):
    tcp: Text

    def __post_init__(self) -> None:
        check_address(self.tcp, "tcp")

    @asynccontextmanager
    async def open(self, workload: WorkloadRun, notes: list[str]) -> AsyncIterator[Send]:
        address = Address.parse(self.tcp)
        connection: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

        async def connected() -> bool:
            nonlocal connection
            if connection is None or connection[0].at_eof() or connection[1].is_closing():
                connection = None
                with suppress(OSError):
                    found = await workload.context.addresses.resolve(address)
                    connection = await asyncio.wait_for(asyncio.open_connection(*found), 2)
            return connection is not None

        async def send(events: Events) -> None:
            if not await until(connected, workload.deadline):
                raise RunError(f"{address} accepted no connection in {format_duration(workload.deadline)}")
            assert connection
            with suppress(ConnectionError):
                connection[1].write(events.text(self.line))
                await connection[1].drain()

        try:
            yield send
        finally:
            if connection:
                connection[1].close()
        if connection:
            with suppress(ConnectionError):
                await connection[1].wait_closed()
