"""Stands before a gRPC server, which would drop a connection that it cannot read and tell nobody."""

import asyncio
import ssl
from collections.abc import Callable, Sequence

from harness.model.base import Address
from harness.system.listener import LOOPBACK, Listener, SocketListener
from harness.system.pipe import Forwarder

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


class _Checking(Forwarder):
    def __init__(self, port: int, on_unreadable: Callable[[str], None]) -> None:
        super().__init__(port)
        self._on_unreadable = on_unreadable
        self._awaited = _PREFACE

    def data_received(self, data: bytes) -> None:
        if self._awaited and not self._awaited.startswith(data[: len(self._awaited)]):
            self._on_unreadable("bytes that are not gRPC, such as TLS at a plain port, HTTP/1.1 or another protocol")
            self.transport.abort()
            return
        self._awaited = self._awaited and self._awaited[len(data) :]
        super().data_received(data)


class GrpcFront(SocketListener):
    def __init__(self, server: Listener, tls: ssl.SSLContext | None, on_unreadable: Callable[[str], None]) -> None:
        if tls:
            tls.set_alpn_protocols(["h2"])
        super().__init__(self._connect, tls, on_unreadable)
        self._server = server
        self._port = 0

    def _connect(self) -> asyncio.BaseProtocol:
        return _Checking(self._port, self._on_unreadable)

    async def start(self, binds: Sequence[Address]) -> list[Address]:
        self._port = self._port or (await self._server.start([LOOPBACK]))[0].port
        return await super().start(binds)

    async def stop(self) -> None:
        await super().stop()
        await self._server.stop()
