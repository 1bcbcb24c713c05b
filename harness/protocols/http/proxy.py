"""A real HTTP service, behind a proxy that records its requests.

Each client connection has an upstream one of its own. Responses go back unparsed, byte for byte,
which keeps streams, compression, repeated headers, trailers and upgrades as they were.
"""

import asyncio
import re
import ssl
import time
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

import httptools

from harness.matching.json import encode
from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.resources import Service
from harness.protocols.calls import Call
from harness.protocols.driver import ProtocolContext
from harness.protocols.http.bodies import MAX_BODY_BYTES
from harness.protocols.http.message import SeenRequest
from harness.protocols.http.relayed import RelayedResponse
from harness.protocols.http.server import NOT_HTTP
from harness.protocols.journal import EXECUTION_HEADER
from harness.system.listener import SocketListener
from harness.system.pipe import End
from harness.system.waiting import until

_EXECUTION = EXECUTION_HEADER.lower().encode()
# Java's own client offers the first by default, and Apache's has offered the second.
_HIDES_CALLS = re.compile(rb"\b(?:h2c|tls)\b", re.IGNORECASE)
_CONNECT_SECONDS = 10
_MAX_HEAD_BYTES = 1 << 20


class _Target(NamedTuple):
    address: Address
    host: bytes
    prefix: bytes
    tls: ssl.SSLContext | None


def http_proxy(service: Service, surroundings: ProtocolContext) -> SocketListener:
    url, authority = urlsplit(service.http_target or ""), surroundings.authority
    tls = None
    if url.scheme == "https":
        tls = authority.client_context() if authority else ssl.create_default_context()
    address = Address(url.hostname or "", url.port or (443 if tls else 80))
    target = _Target(address, url.netloc.rpartition("@")[2].encode(), url.path.rstrip("/").encode(), tls)
    serving = authority.server_context(service.offered_at.host) if authority and service.tls else None
    return SocketListener(
        partial(_Client, service.id, target, surroundings),
        serving,
        partial(surroundings.journal.record_unreadable, service.id),
    )


class _Client(End):
    """The `on_` methods are the parser's callbacks."""

    def __init__(self, service_id: str, target: _Target, surroundings: ProtocolContext) -> None:
        super().__init__()
        self._service_id = service_id
        self._target = target
        self._surroundings = surroundings
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._outgoing: list[bytes] = []
        self._connecting: asyncio.Task[None] | None = None
        self._call: Call | None = None
        self._unanswered: Call | None = None
        self._response: RelayedResponse | None = None
        self._passed_unread = False
        self.on_message_begin()

    def data_received(self, data: bytes) -> None:
        try:
            if self._parser is None:
                self._pass_unread(data)
            else:
                self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._surroundings.journal.record_unreadable(self._service_id, NOT_HTTP)
            self._fail(400, "Bad Request", "this is not HTTP/1.1")
            return
        if self.peer:
            self._flush()
        elif self._connecting is None and self._outgoing:
            self.transport.pause_reading()
            self._connecting = asyncio.create_task(self._connect())

    def on_message_begin(self) -> None:
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._head_bytes = 0
        self._seen: SeenRequest | None = None
        self._chunked = False

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))
        self._head_bytes += len(name) + len(value)
        if self._head_bytes > _MAX_HEAD_BYTES:
            raise ValueError("too many headers")

    def on_headers_complete(self) -> None:
        assert self._parser
        named = {name.lower(): value for name, value in self._headers}
        self._request_line = self._parser.get_method(), self._parser.get_http_version().encode()
        if self._parser.should_upgrade() and _HIDES_CALLS.search(named.get(b"upgrade", b"")):
            return
        self._chunked = b"transfer-encoding" in named
        self._seen = SeenRequest(self._request_line[0].decode(), self._url.decode(errors="replace"), self._headers)
        self._seen.is_whole = not self._chunked and not int(named.get(b"content-length", 0))
        execution, trace = (named.get(name, b"").decode(errors="replace") for name in (_EXECUTION, b"traceparent"))
        journal = self._surroundings.journal
        self._unanswered = self._call = journal.record(
            self._service_id, "http", self._seen, execution, trace, self._seen.head
        )
        others = [header for header in self._headers if header[0].lower() != b"host"]
        self._outgoing.append(self._head(self._target.prefix + self._url, [(b"Host", self._target.host), *others]))
        self._headers = []

    def on_body(self, piece: bytes) -> None:
        if self._seen and len(self._seen.body) <= MAX_BODY_BYTES:
            self._seen.body += piece
            self._surroundings.journal.log.body_bytes += len(piece)
        self._outgoing.append(b"%x\r\n%b\r\n" % (len(piece), piece) if self._chunked else piece)

    def on_message_complete(self) -> None:
        if self._call and self._seen and not self._seen.is_whole:
            self._seen.is_whole = len(self._seen.body) <= MAX_BODY_BYTES
            self._surroundings.journal.read(self._call, self._seen.searchable_body)
        if self._chunked:
            self._outgoing.append(b"0\r\n" + _fields(self._headers))

    def _head(self, url: bytes, headers: list[tuple[bytes, bytes]]) -> bytes:
        return b"%b %b HTTP/%b\r\n" % (self._request_line[0], url, self._request_line[1]) + _fields(headers)

    def _upgrade(self, rest: bytes) -> None:
        if self._seen:
            self._parser = None
            self._pass_unread(rest)
            return
        # Calls over HTTP/2 or TLS could not be recorded, so the offer is declined.
        headers = [h for h in self._headers if h[0].lower() not in (b"upgrade", b"connection", b"http2-settings")]
        self._parser = httptools.HttpRequestParser(self)
        self.data_received(self._head(self._url, headers) + rest)

    def _pass_unread(self, data: bytes) -> None:
        self._outgoing.append(data)
        self._passed_unread |= bool(data)

    def _go_on_as_http(self) -> None:
        """The target declined an upgrade, so more calls may follow on this connection."""
        if self._passed_unread:
            self._surroundings.journal.record_unreadable(self._service_id, "bytes behind an upgrade that it declined")
        else:
            self._parser = httptools.HttpRequestParser(self)

    def _flush(self) -> None:
        if self.peer and self._outgoing:
            self.peer.send(b"".join(self._outgoing))
            self._outgoing.clear()

    async def _connect(self) -> None:
        target = self._target
        try:
            address = await self._surroundings.addresses.resolve(target.address, behind_boundary=True)
            connecting = asyncio.get_running_loop().create_connection(
                lambda: End(self, self._on_response),
                *address,
                ssl=target.tls,
                server_hostname=target.address.host if target.tls else None,
            )
            _, self.peer = await asyncio.wait_for(connecting, _CONNECT_SECONDS)
        except (OSError, RunError) as error:
            await self._read_the_rest()
            self._fail(502, "Bad Gateway", f"{self._service_id} cannot reach {target.address}: {error or 'timed out'}")
            return
        self._flush()
        self.pass_end_on()
        if not self.transport.is_closing():
            self.transport.resume_reading()

    async def _read_the_rest(self) -> None:
        """A call is on record even if nothing takes it."""

        async def is_read() -> bool:
            self._outgoing.clear()
            return not self._seen or self._seen.is_whole or self.transport.is_closing()

        if not await is_read():
            self.transport.resume_reading()
            await until(is_read, 1)

    def _on_response(self, data: bytes) -> None:
        if self._unanswered and not data.startswith(b"100", 9):
            call, self._unanswered = self._unanswered, None
            call.response = self._response = RelayedResponse()
            call.outcome, call.answered_at = data[9:12].decode(errors="replace"), time.time()
            accepted = "2" if self._request_line[0] == b"CONNECT" else "101"
            if self._parser is None and not call.outcome.startswith(accepted):
                self._go_on_as_http()
        if self._response and not self._unanswered:
            self._surroundings.journal.log.body_bytes += self._response.keep(data)

    def eof_received(self) -> bool:
        return super().eof_received() and bool(self._connecting)

    def other_end_finished(self) -> None:
        if self._parser:
            self.other_end_closed()
        else:
            super().other_end_finished()

    def other_end_closed(self) -> None:
        if self._unanswered and not self.transport.is_closing():
            self._fail(502, "Bad Gateway", f"{self._target.address} closed the connection without an answer")
        self.transport.close()

    def _fail(self, status: int, title: str, why: str) -> None:
        if self._unanswered:
            self._unanswered.outcome, self._unanswered = f"{status}: {why}", None
        body = encode({"error": why})
        headers = [
            (b"Content-Type", b"application/json"),
            (b"Content-Length", b"%d" % len(body)),
            (b"Connection", b"close"),
        ]
        self.send(f"HTTP/1.1 {status} {title}\r\n".encode() + _fields(headers) + body)
        self.transport.close()


def _fields(headers: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers]) + b"\r\n"
