"""A mocked gRPC service."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from harness.model.errors import RunError
from harness.model.grpc import STATUS_DETAILS, GrpcReply, GrpcWhen, grpc_code
from harness.model.resources import Fixture, Service
from harness.model.result import Deviation
from harness.model.template import templates_in
from harness.model.wire import pairs
from harness.protocols.calls import Call
from harness.protocols.driver import ProtocolContext
from harness.protocols.fixtures import Condition, FixtureTable, hold_back
from harness.protocols.grpc.calls import (
    SeenRequest,
    SeenResponse,
    outgoing_metadata,
    record,
    record_message,
)
from harness.protocols.grpc.checks import request_check
from harness.protocols.grpc.messages import serialized
from harness.protocols.grpc.schema import Schema, path_of
from harness.protocols.grpc.server import STATUS_CODES, grpc
from harness.protocols.journal import MISS_HEADER

_SILENT_SECONDS = 1.0


class _Reply(NamedTuple):
    code: int
    metadata: tuple[tuple[str, str | bytes], ...]
    trailers: tuple[tuple[str, str | bytes], ...]
    seen: SeenResponse

    @classmethod
    def of(cls, then: GrpcReply, method: Any) -> "_Reply":
        if then.messages is not None and not method.server_streaming:
            raise RunError(f"{method.name} does not stream, so it answers with 'message', not 'messages'")
        code, written = grpc_code(then.status), list(then.messages or ()) if then.message is None else [then.message]
        messages = [serialized(method.output_type, fields) for fields in written]
        if not method.server_streaming:
            messages = [] if code else messages or [b""]
        given = outgoing_metadata(pairs(then.metadata))
        metadata = tuple(pair for pair in given if pair[0] != STATUS_DETAILS)
        trailers = (*outgoing_metadata(pairs(then.trailers)), *(pair for pair in given if pair[0] == STATUS_DETAILS))
        seen = SeenResponse(lambda: method, code, then.details, metadata, trailers, messages)
        return cls(code, metadata, trailers, seen)


class Prepared(NamedTuple):
    """A reply that has templates is made for each call."""

    method: Any
    condition: Condition
    reply: _Reply | None


def prepare_fixture(fixture: Fixture, schema: Schema) -> Prepared:
    when: GrpcWhen = fixture.when.part
    method = schema.method(when.method)
    condition = Condition(path_of(method), when == GrpcWhen(when.method), method.name, request_check(when, method))
    then = fixture.then.part if fixture.then else GrpcReply()
    return Prepared(method, condition, None if templates_in(then) else _Reply.of(then, method))


class GrpcMock:
    def __init__(self, service: Service, schema: Schema, surroundings: ProtocolContext) -> None:
        self._service = service
        self._schema = schema
        self._journal = surroundings.journal
        self._fixtures: list[Prepared] = []
        self._handlers: dict[str, Any] = {}
        self._table = FixtureTable(service, map(self._prepare, service.fixtures), self._journal, self._prepare)
        surroundings.fixture_tables.append(self._table)

    def _prepare(self, fixture: Fixture) -> Condition:
        self._fixtures.append(prepared := prepare_fixture(fixture, self._schema))
        self._handlers[path_of(prepared.method)] = self._handler(prepared.method)
        return prepared.condition

    def _handler(self, method: Any) -> Any:
        path = path_of(method)
        if method.client_streaming:
            return grpc.stream_stream_rpc_method_handler(partial(self._streamed, path, not method.server_streaming))
        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(partial(self._streamed, path, False))
        return grpc.unary_unary_rpc_method_handler(partial(self._unary, path))

    def handler_for(self, path: str) -> Any:
        if path in self._handlers:
            return self._handlers[path]
        return grpc.stream_stream_rpc_method_handler(partial(self._streamed, path, False))

    def _arrive(self, path: str, raw: list[bytes], context: Any) -> tuple[Call, SeenRequest]:
        metadata = context.invocation_metadata()
        seen = SeenRequest(self._schema, path, metadata, raw)
        return record(self._journal, self._service.id, seen, metadata), seen

    async def _unary(self, path: str, request: bytes, context: Any) -> bytes:
        reply = await self._choose(*self._arrive(path, [request], context), context)
        if reply.code:
            await context.abort(STATUS_CODES[reply.code], reply.seen.details, reply.trailers)
        return reply.seen.raw[0]

    async def _streamed(self, path: str, reads_all: bool, requests: AsyncIterator[bytes], context: Any) -> None:
        """A two-way stream is answered after its first message, since its client may wait for that answer."""
        call, seen = self._arrive(path, [], context)
        requests = aiter(requests)
        async for request in requests:
            record_message(self._journal, call, seen, request)
            if not reads_all:
                break
        recording = asyncio.create_task(self._record_the_rest(call, seen, requests))
        try:
            reply = await self._choose(call, seen, context)
            for message in reply.seen.raw:
                await context.write(message)
            # Its client may also wait for the end, so a stream that has fallen silent is ended.
            heard = None
            while not recording.done() and heard != (heard := len(seen.raw)):
                await asyncio.wait([recording], timeout=_SILENT_SECONDS)
        finally:
            recording.cancel()
        if reply.code:
            await context.abort(STATUS_CODES[reply.code], reply.seen.details, reply.trailers)

    async def _record_the_rest(self, call: Call, seen: SeenRequest, requests: AsyncIterator[bytes]) -> None:
        with suppress(grpc.aio.BaseError):
            async for request in requests:
                record_message(self._journal, call, seen, request)

    async def _choose(self, call: Call, seen: SeenRequest, context: Any) -> _Reply:
        index = self._table.choose(call, seen.path)
        if index is None or (reply := self._fixtures[index].reply or self._filled_in(call, seen, index)) is None:
            call.outcome, call.answered_at = "Unimplemented", time.time()
            why = call.miss.message[:2000] if call.miss else ""
            await context.abort(grpc.StatusCode.UNIMPLEMENTED, why, ((MISS_HEADER.lower(), "true"),))
        assert index is not None and reply
        written = self._table.fixtures[index]
        if written.delay or written.fault:
            await hold_back(written, call)
            if written.fault:
                await context.abort(grpc.StatusCode.UNAVAILABLE, "connection reset by a fixture")
        call.outcome, call.response, call.answered_at = reply.seen.summary, reply.seen, time.time()
        if reply.metadata:
            await context.send_initial_metadata(reply.metadata)
        if reply.trailers:
            context.set_trailing_metadata(reply.trailers)
        return reply

    def _filled_in(self, call: Call, seen: SeenRequest, index: int) -> _Reply | None:
        try:
            written = self._table.answer(call, index, seen.for_templates)
            return written and _Reply.of(written, self._fixtures[index].method)
        except RunError as error:
            self._table.missed(call, Deviation("then", None, None, f"its fixture cannot answer it: {error}"))
            return None
