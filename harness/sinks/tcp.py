"""The tcp-json sink: a JSON object per line."""

import asyncio
from codecs import BOM_UTF8
from typing import cast

from harness.evidence.follow import LineSplitter
from harness.evidence.rows import decode_lines
from harness.sinks.capture import Capture
from harness.system.listener import SocketListener


class TcpJsonSink(SocketListener):
    closes_in_outage = True

    def __init__(self, capture: Capture) -> None:
        self._connections: set[asyncio.Transport] = set()
        super().__init__(lambda: _Connection(capture, self._connections))

    async def stop(self) -> None:
        await super().stop()
        for connection in list(self._connections):
            connection.abort()
        # Each hands its last line over as it learns of that.
        await asyncio.sleep(0)

    async def set_outage(self, down: bool) -> None:
        await (self.stop() if down else self.start(self.bound))


class _Connection(asyncio.Protocol):
    def __init__(self, capture: Capture, connections: set[asyncio.Transport]) -> None:
        self._capture = capture
        self._connections = connections
        self._splitter = LineSplitter()
        self._mark = BOM_UTF8

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self._connections.add(self._transport)
        self._capture.open_streams.add(self._splitter)

    def data_received(self, data: bytes) -> None:
        if lines := self._splitter.split(data):
            lines[0], self._mark = lines[0].removeprefix(self._mark), b""
            self._capture.add(lines)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self._transport)
        self._capture.open_streams.discard(self._splitter)
        tail = self._splitter.take_tail().removeprefix(self._mark)
        rows, _, malformed = decode_lines([tail], 1)
        if rows:
            self._capture.add([tail])
        elif malformed:
            self._capture.add_fragment(tail)
