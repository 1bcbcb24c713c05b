"""The HTTP server under mocks and sinks."""

import asyncio
import math
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from harness.protocols.http.bodies import MAX_HEADER_BYTES, read_into
from harness.system.listener import SocketListener, report_failure
from harness.system.waiting import POLL_SECONDS, until

NOT_HTTP = "bytes that are not an HTTP/1.1 request, such as TLS at a plain port, HTTP/2 or another protocol"
Handle = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class _Connection(web.RequestHandler):
    on_unreadable: Callable[[str], None]
    answering: web.BaseRequest | None = None

    def handle_error(self, request: web.BaseRequest, status: int = 500, *cause: Any, **more: Any) -> web.StreamResponse:
        if status == 400:
            self.on_unreadable(NOT_HTTP)
        elif cause and not isinstance(cause[0], ConnectionError):
            report_failure(cause[0])
        response = web.Response(status=status)
        response.force_close()
        return response

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has closed its sending side still gets its answer. TLS has no such thing."""
        if self.transport is None or self.transport.get_extra_info("ssl_object"):
            return False
        self._closing = asyncio.create_task(self._close_when_answered(self.transport))
        return True

    async def _close_when_answered(self, transport: asyncio.Transport) -> None:
        async def is_idle() -> bool:
            await asyncio.sleep(POLL_SECONDS)
            return not self.answering or not self.answering.content.is_eof()

        await until(is_idle, math.inf)
        transport.close()


class HttpServer(SocketListener):
    def __init__(
        self, handle: Handle, tls: ssl.SSLContext | None = None, on_unreadable: Callable[[str], None] = lambda _: None
    ) -> None:
        async def answer(request: web.BaseRequest) -> web.StreamResponse:
            connection: Any = request.protocol
            connection.answering = request
            try:
                return await handle(request)
            finally:
                connection.answering = None

        def connect() -> _Connection:
            limits: dict[str, Any] = {
                "max_line_size": MAX_HEADER_BYTES,
                "max_field_size": MAX_HEADER_BYTES,
                "access_log": None,
            }
            loop = asyncio.get_running_loop()
            connection = _Connection(self._http, loop=loop, auto_decompress=False, **limits)
            connection.on_unreadable = on_unreadable
            return connection

        self._http = web.Server(answer)
        super().__init__(connect, tls, on_unreadable)

    async def stop(self) -> None:
        await super().stop()
        for connection in self._http.connections:
            connection.force_close()


async def receive_body(request: web.BaseRequest, body: bytearray) -> None:
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    await read_into(body, request.content)
