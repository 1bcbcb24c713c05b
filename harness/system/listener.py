"""What a sink or boundary is to a Router: something that can listen at given addresses."""

import asyncio
import os
import ssl
from collections.abc import Callable, Sequence
from typing import Protocol

from harness.model.base import Address
from harness.model.errors import RunError

LOOPBACK = Address("127.0.0.1", 0)


class Listener(Protocol):
    async def start(self, binds: Sequence[Address]) -> list[Address]:
        """Port 0 is any free one. Returns the addresses as they were bound."""

    async def stop(self) -> None: ...


def cannot_listen(address: Address, why: str) -> RunError:
    return RunError(f"cannot listen on {address}: {why}; free the port, or choose another address")


class SocketListener:
    def __init__(self, connection: Callable[[], asyncio.BaseProtocol], tls: ssl.SSLContext | None = None) -> None:
        self.bound: list[Address] = []
        self._connection = connection
        self._tls = tls
        self._servers: list[asyncio.Server] = []

    async def start(self, binds: Sequence[Address]) -> list[Address]:
        loop = asyncio.get_running_loop()
        self.bound = []
        for address in binds:
            try:
                server = await loop.create_server(
                    self._connection, *address, ssl=self._tls, reuse_address=True, backlog=1024
                )
            except OSError as error:
                why = (
                    os.strerror(error.errno) if error.errno and error.errno > 0 else "this machine has no such address"
                )
                raise cannot_listen(address, why.lower()) from None
            self._servers.append(server)
            self.bound.append(Address(address.host, server.sockets[0].getsockname()[1]))
        return self.bound

    async def stop(self) -> None:
        while self._servers:
            self._servers.pop().close()
