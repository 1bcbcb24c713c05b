"""What a sink or boundary is to a Router: something that can listen at given addresses."""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from harness.model.base import Address
from harness.model.errors import RunError
from harness.system.failures import allow_many_connections

LOOPBACK = Address("127.0.0.1", 0)
_BACKLOG = 4096
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_TLS_RECORD = b"\x16"


class Listener(Protocol):
    async def start(self, binds: Sequence[Address]) -> list[Address]:
        """Port 0 is any free one. Returns the addresses as they were bound."""

    async def stop(self) -> None: ...


def cannot_listen(address: Address, why: str) -> RunError:
    return RunError(f"cannot listen on {address}: {why}; free the port, or choose another address")


def report_failure(error: BaseException) -> None:
    """From a listener, which has nobody to raise to. It ends the run as an error, as the loop's own failures do."""
    asyncio.get_running_loop().call_exception_handler({"message": "a listener failed", "exception": error})


class SocketListener:
    """It accepts connections itself, since the loop would hide a failed handshake and a lack of descriptors.

    With `tls_patience`, a client that has not begun a handshake in so many seconds is served without TLS.
    """

    def __init__(
        self,
        connection: Callable[[], asyncio.BaseProtocol],
        tls: ssl.SSLContext | None = None,
        on_unreadable: Callable[[str], None] = lambda _: None,
        tls_patience: float | None = None,
    ) -> None:
        self.bound: list[Address] = []
        self._connection = connection
        self._tls = tls
        self._tls_patience = tls_patience
        self._on_unreadable = on_unreadable
        self._sockets: list[socket.socket] = []
        self._opening: set[asyncio.Task[None]] = set()

    async def start(self, binds: Sequence[Address]) -> list[Address]:
        self.bound = []
        for address in binds:
            try:
                self.bound.append(self._listen(address))
            except OSError as error:
                why = (
                    os.strerror(error.errno) if error.errno and error.errno > 0 else "this machine has no such address"
                )
                raise cannot_listen(address, why.lower()) from None
        return self.bound

    def _listen(self, address: Address) -> Address:
        port = address.port
        places = dict.fromkeys(
            (found[0], found[4][0]) for found in socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        )
        for family, host in sorted(places):
            try:
                server = socket.create_server((host, port), family=family, backlog=_BACKLOG)
            except OSError as error:
                # `localhost` names ::1 too, also where IPv6 is turned off.
                if family == socket.AF_INET6 and len(places) > 1 and error.errno != errno.EADDRINUSE:
                    continue
                raise
            server.setblocking(False)
            self._sockets.append(server)
            asyncio.get_running_loop().add_reader(server.fileno(), self._accept, server)
            port = server.getsockname()[1]
        return Address(address.host, port)

    def _accept(self, server: socket.socket) -> None:
        try:
            for _ in range(_BACKLOG):
                self._opening.add(task := asyncio.create_task(self._open(server.accept()[0])))
                task.add_done_callback(self._opening.discard)
        except OSError as error:
            if error.errno in _EXHAUSTED:
                asyncio.get_running_loop().remove_reader(server.fileno())
                allow_many_connections(spare=0)
                remedy = "raise the limit of open files (ulimit -Hn), or open fewer connections at once"
                report_failure(RunError(f"the harness cannot accept a connection: {error.strerror}; {remedy}"))

    async def _open(self, accepted: socket.socket) -> None:
        loop, first = asyncio.get_running_loop(), b""
        accepted.setblocking(False)
        try:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            tls = self._tls if await self._expects_tls(accepted) else None
            if tls and not (first := await _first_byte(accepted)):
                accepted.close()
                return
            await loop.connect_accepted_socket(self._connection, accepted, ssl=tls)
        except OSError as error:
            accepted.close()
            if first == _TLS_RECORD:
                why = getattr(error, "reason", None) or "the client closed the connection"
                self._on_unreadable(f"a TLS handshake that failed ({why}); have the client trust $E2E_CA_FILE")
            elif first:
                self._on_unreadable("bytes that are not TLS at a port that has `tls`")
        except asyncio.CancelledError:
            accepted.close()
            raise

    async def _expects_tls(self, accepted: socket.socket) -> bool:
        if not self._tls or self._tls_patience is None:
            return True
        with suppress(TimeoutError):
            return await asyncio.wait_for(_first_byte(accepted), self._tls_patience) == _TLS_RECORD
        return False

    async def stop(self) -> None:
        """Connections that had been made are still served."""
        while self._sockets:
            self._accept(server := self._sockets.pop())
            asyncio.get_running_loop().remove_reader(server.fileno())
            server.close()
        for task in self._opening if self._tls else ():
            task.cancel()
        await asyncio.gather(*self._opening, return_exceptions=True)


async def _first_byte(connection: socket.socket) -> bytes:
    """It stays there to be read. A port probe sends none."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection.fileno())
    with suppress(OSError):
        return connection.recv(1, socket.MSG_PEEK)
    return b""
