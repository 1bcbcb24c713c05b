"""A mocked HTTP service."""

import socket
import struct
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from aiohttp import web

from harness.model.resources import Fixture, Service
from harness.model.template import templates_in
from harness.model.wire import HttpPattern, HttpReply
from harness.protocols.calls import Call
from harness.protocols.driver import ProtocolContext
from harness.protocols.fixtures import Condition, FixtureTable, hold_back
from harness.protocols.http.bodies import TooLarge
from harness.protocols.http.checks import for_templates, request_check, route_of, split_path
from harness.protocols.http.message import SeenRequest, SeenResponse
from harness.protocols.http.outgoing import outgoing
from harness.protocols.http.server import HttpServer, receive_body
from harness.protocols.journal import EXECUTION_HEADER, MISS_HEADER

_FRAMING = ("content-length", "transfer-encoding")


def _condition(when: HttpPattern) -> Condition:
    path, query = split_path(when)
    key = (when.method, path) if isinstance(when.method, str) and isinstance(path, str) and not route_of(when) else None
    key_only = key is not None and not query and when == HttpPattern(when.method, when.path)
    return Condition(key, key_only, f"{when.method} {when.path}", request_check(when))


class _Reply(NamedTuple):
    headers: list[tuple[str, str]]
    body: bytes | None
    seen: SeenResponse

    @classmethod
    def of(cls, written: HttpReply) -> "_Reply":
        headers, body = outgoing(written)
        headers = [header for header in headers if header[0].lower() not in _FRAMING or body is None]
        seen = SeenResponse(written.status, [(name.encode(), value.encode()) for name, value in headers])
        seen.body += body or b""
        return cls(headers, body, seen)


class HttpMock(HttpServer):
    def __init__(self, service: Service, surroundings: ProtocolContext) -> None:
        authority = surroundings.authority if service.tls else None
        super().__init__(
            self._answer,
            authority.server_context(service.offered_at.host) if authority else None,
            partial(surroundings.journal.record_unreadable, service.id),
        )
        self._service = service
        self._journal = surroundings.journal
        self._replies: list[_Reply | None] = []
        self._table = FixtureTable(service, map(self._prepare, service.fixtures), self._journal, self._prepare)
        surroundings.fixture_tables.append(self._table)

    def _prepare(self, fixture: Fixture) -> Condition:
        condition, then = _condition(fixture.when.part), fixture.then
        self._replies.append(_Reply.of(then.part) if then and not templates_in(then) else None)
        return condition

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        seen, given = SeenRequest(request.method, request.raw_path, request.raw_headers), request.headers
        call = self._journal.record(
            self._service.id, "http", seen, given.get(EXECUTION_HEADER), given.get("traceparent"), seen.head
        )
        if request.body_exists:
            seen.is_whole = False
            try:
                await receive_body(request, seen.body)
            except TooLarge as error:
                self._journal.log.failures.append(f"{self._service.id} could not read {seen.summary}: {error}")
                return web.Response(status=413)
            except (ConnectionError, web.RequestPayloadError):
                call.outcome = "the client gave up"
                return web.Response(status=400)
            seen.is_whole = True
            self._journal.log.body_bytes += len(seen.body)
            self._journal.read(call, seen.searchable_body)
        if (index := self._table.choose(call, (seen.method, seen.plain_path))) is None:
            return _missed(call)
        fixture = self._table.fixtures[index]
        if fixture.delay or fixture.fault:
            await hold_back(fixture, call)
            if fixture.fault:
                _reset(request)
                return web.Response()
        if (reply := self._replies[index]) is None:
            if (written := self._table.answer(call, index, lambda: for_templates(seen, fixture.when.part))) is None:
                return _missed(call)
            reply = _Reply.of(written)
        call.outcome, call.response, call.answered_at = reply.seen.summary, reply.seen, time.time()
        return web.Response(status=reply.seen.status, headers=reply.headers, body=reply.body)


def _missed(call: Call) -> web.Response:
    call.outcome, call.answered_at = "501", time.time()
    return web.json_response({"error": call.miss and call.miss.message}, status=501, headers={MISS_HEADER: "true"})


def _reset(request: web.BaseRequest) -> None:
    if request.transport:
        with suppress(OSError):
            # Lingering for no time is what makes the close a reset.
            connection = request.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        request.transport.abort()
