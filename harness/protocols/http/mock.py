"""A mocked HTTP service."""

import socket
import struct
from contextlib import suppress

from aiohttp import web

from harness.model.resources import Service
from harness.model.result import Deviation
from harness.model.wire import HttpPattern
from harness.protocols.driver import Surroundings
from harness.protocols.fixtures import Condition, FixtureTable, hold_back
from harness.protocols.http.bodies import TooLarge
from harness.protocols.http.message import SeenRequest, outgoing, request_check, split_path
from harness.protocols.http.server import HttpServer, receive_body
from harness.protocols.journal import EXECUTION_HEADER, MISS_HEADER

_FRAMING = ("content-length", "transfer-encoding")


def _condition(when: HttpPattern) -> Condition:
    path, query = split_path(when)
    key = (when.method, path) if isinstance(when.method, str) and isinstance(path, str) else None
    key_only = key is not None and not query and when == HttpPattern(when.method, when.path)
    return Condition(key, key_only, f"{when.method} {when.path}", request_check(when))


class HttpMock(HttpServer):
    def __init__(self, service: Service, surroundings: Surroundings) -> None:
        authority = surroundings.authority if service.tls else None
        super().__init__(self._answer, authority.server_context(service.offered_at.host) if authority else None)
        self._service = service
        self._journal = surroundings.journal
        self._table = FixtureTable(service, [_condition(f.when.part) for f in service.fixtures], self._journal)
        surroundings.fixture_tables.append(self._table)
        self._replies = {}
        for index, fixture in enumerate(service.fixtures):
            if fixture.then:
                headers, body = outgoing(fixture.then.part)
                headers = [header for header in headers if header[0].lower() not in _FRAMING or body is None]
                self._replies[index] = fixture.then.part.status, str(fixture.then.part.status), headers, body

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        seen, given = SeenRequest(request.method, request.raw_path, request.raw_headers), request.headers
        call = self._journal.record(
            self._service.id, "http", seen, given.get(EXECUTION_HEADER), given.get("traceparent")
        )
        if request.body_exists:
            try:
                await receive_body(request, seen.body)
            except TooLarge as error:
                self._table.missed(call, Deviation("body", None, None, str(error)))
                return web.Response(status=413)
            except (ConnectionError, web.RequestPayloadError):
                call.outcome = "the client gave up"
                return web.Response(status=400)
            self._journal.body_bytes += len(seen.body)
        index = self._table.choose(call, (seen.method, seen.path))
        if index is None:
            call.outcome = "501"
            return web.json_response(
                {"error": call.miss and call.miss.message}, status=501, headers={MISS_HEADER: "true"}
            )
        fixture = self._service.fixtures[index]
        if fixture.delay or fixture.fault:
            await hold_back(fixture, call)
            if fixture.fault:
                _reset(request)
                return web.Response()
        status, call.outcome, headers, body = self._replies[index]
        return web.Response(status=status, headers=headers, body=body)


def _reset(request: web.BaseRequest) -> None:
    if request.transport:
        with suppress(OSError):
            # Lingering for no time is what makes the close a reset.
            connection = request.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        request.transport.abort()
