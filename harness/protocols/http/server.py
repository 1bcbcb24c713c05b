"""The HTTP server under mocks and sinks."""

import ssl
from collections.abc import Awaitable, Callable

from aiohttp import web

from harness.protocols.http.bodies import MAX_HEADER_BYTES, read_into
from harness.system.listener import SocketListener


class HttpServer(SocketListener):
    def __init__(
        self, handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]], tls: ssl.SSLContext | None = None
    ) -> None:
        self._http = web.Server(
            handle,
            access_log=None,
            auto_decompress=False,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        super().__init__(self._http, tls)

    async def stop(self) -> None:
        await super().stop()
        for connection in self._http.connections:
            connection.force_close()


async def receive_body(request: web.BaseRequest, body: bytearray) -> None:
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    await read_into(body, request.content)
