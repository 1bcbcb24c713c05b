"""Two connections joined, so that neither outruns the other."""

import asyncio
from collections.abc import Callable
from typing import cast


class End(asyncio.Protocol):
    """Writes what it receives to its `peer`, and ends with it, one direction at a time."""

    has_finished = False

    def __init__(self, peer: "End | None" = None, on_data: Callable[[bytes], None] | None = None) -> None:
        self.peer = peer
        self._on_data = on_data

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)

    def send(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def data_received(self, data: bytes) -> None:
        if self._on_data:
            self._on_data(data)
        if self.peer:
            self.peer.send(data)

    def pause_writing(self) -> None:
        if self.peer:
            self.peer.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.peer:
            self.peer.transport.resume_reading()

    def eof_received(self) -> bool:
        """It has no more to say, and may still be listening. TLS has no such thing."""
        self.has_finished = True
        if self.peer:
            self.pass_end_on()
        return self.transport.can_write_eof()

    def pass_end_on(self) -> None:
        if self.peer and (self.transport.is_closing() or (self.has_finished and self.peer.has_finished)):
            self.peer.other_end_closed()
            self.transport.close()
        elif self.peer and self.has_finished:
            self.peer.other_end_finished()

    def other_end_finished(self) -> None:
        if self.transport.can_write_eof() and not self.transport.is_closing():
            self.transport.write_eof()
        elif self.peer and not self.peer.transport.can_write_eof():
            self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.peer:
            self.peer.other_end_closed()

    def other_end_closed(self) -> None:
        self.transport.close()


class Forwarder(End):
    """Passes a connection on to a port of this machine, unread."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self._port = port
        self._early = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._joining = asyncio.create_task(self._join())

    def data_received(self, data: bytes) -> None:
        if self.peer:
            self.peer.send(data)
        else:
            self._early += data

    async def _join(self) -> None:
        try:
            _, self.peer = await asyncio.get_running_loop().create_connection(
                lambda: End(self), "127.0.0.1", self._port
            )
        except OSError:
            self.transport.abort()
            return
        self.peer.send(bytes(self._early))
        self.pass_end_on()
