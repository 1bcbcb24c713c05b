"""A mocked gRPC service. It also answers reflection, so that a client needs no proto."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any, NamedTuple

from grpc_reflection.v1alpha.reflection import enable_server_reflection

from harness.model.errors import RunError
from harness.model.resources import Fixture, Service
from harness.model.wire import GRPC_CODES, GrpcReply, GrpcWhen, grpc_code, pairs
from harness.protocols.driver import Surroundings
from harness.protocols.fixtures import Condition, FixtureTable, hold_back
from harness.protocols.grpc.calls import Schema, SeenRequest, outgoing_metadata, path_of, record, request_check
from harness.protocols.grpc.messages import build
from harness.protocols.grpc.server import STATUS_CODES, GrpcServer, grpc
from harness.protocols.journal import MISS_HEADER, Call

REFLECTION = "/grpc.reflection."


class Prepared(NamedTuple):
    method: Any
    condition: Condition
    code: int
    details: str
    metadata: tuple[tuple[str, str | bytes], ...]
    messages: list[bytes]


def prepare_fixture(fixture: Fixture, schema: Schema) -> Prepared:
    when: GrpcWhen = fixture.when.part
    then: GrpcReply = fixture.then.part if fixture.then else GrpcReply()
    method, code = schema.method(when.method), grpc_code(then.status)
    if then.messages is not None and not method.server_streaming:
        raise RunError(f"{method.name} does not stream, so it answers with 'message', not 'messages'")
    written = list(then.messages or ()) if then.message is None else [then.message]
    if not written and not method.server_streaming:
        written = [{}]
    condition = Condition(path_of(method), when == GrpcWhen(when.method), method.name, request_check(when, method))
    messages = [build(method.output_type, fields).SerializeToString() for fields in written]
    return Prepared(method, condition, code, then.details, outgoing_metadata(pairs(then.metadata)), messages)


class GrpcMock(GrpcServer):
    def __init__(self, service: Service, schema: Schema, surroundings: Surroundings) -> None:
        authority = surroundings.authority if service.tls else None
        super().__init__(self._handler_for, authority.key_and_chain(service.offered_at.host) if authority else None)
        enable_server_reflection([schema.service.full_name], self.server, schema.service.file.pool)
        self._service = service
        self._schema = schema
        self._journal = surroundings.journal
        self._fixtures = [prepare_fixture(fixture, schema) for fixture in service.fixtures]
        self._table = FixtureTable(service, [fixture.condition for fixture in self._fixtures], self._journal)
        surroundings.fixture_tables.append(self._table)
        self._handlers = {path_of(fixture.method): self._handler(fixture.method) for fixture in self._fixtures}

    def _handler(self, method: Any) -> Any:
        path = path_of(method)
        if method.client_streaming:
            return grpc.stream_stream_rpc_method_handler(partial(self._streamed, path, not method.server_streaming))
        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(partial(self._streamed, path, False))
        return grpc.unary_unary_rpc_method_handler(partial(self._unary, path))

    def _handler_for(self, path: str) -> Any:
        if path in self._handlers or path.startswith(REFLECTION):
            return self._handlers.get(path)
        return grpc.stream_stream_rpc_method_handler(partial(self._streamed, path, False))

    def _arrive(self, path: str, raw: list[bytes], context: Any) -> tuple[Call, SeenRequest]:
        metadata = context.invocation_metadata()
        seen = SeenRequest(self._schema, path, metadata, raw)
        return record(self._journal, self._service.id, seen, metadata), seen

    async def _unary(self, path: str, request: bytes, context: Any) -> bytes:
        call, _ = self._arrive(path, [request], context)
        fixture = await self._choose(call, path, context)
        if fixture.code:
            await context.abort(STATUS_CODES[fixture.code], fixture.details)
        return fixture.messages[0]

    async def _streamed(self, path: str, reads_all: bool, requests: AsyncIterator[bytes], context: Any) -> None:
        """A two-way stream is answered after its first message, since its client may wait for that answer."""
        call, seen = self._arrive(path, [], context)
        async for request in requests:
            seen.raw.append(request)
            if not reads_all:
                break
        fixture = await self._choose(call, path, context)
        for message in fixture.messages if fixture.method.server_streaming or not fixture.code else ():
            await context.write(message)
        if fixture.code:
            await context.abort(STATUS_CODES[fixture.code], fixture.details)

    async def _choose(self, call: Call, path: str, context: Any) -> Prepared:
        index = self._table.choose(call, path)
        if index is None:
            call.outcome = "Unimplemented"
            why = call.miss.message[:2000] if call.miss else ""
            await context.abort(grpc.StatusCode.UNIMPLEMENTED, why, ((MISS_HEADER.lower(), "true"),))
        assert index is not None
        written, fixture = self._service.fixtures[index], self._fixtures[index]
        if written.delay or written.fault:
            await hold_back(written, call)
            if written.fault:
                await context.abort(grpc.StatusCode.UNAVAILABLE, "connection reset by a fixture")
        call.outcome = GRPC_CODES[fixture.code]
        if fixture.metadata:
            await context.send_initial_metadata(fixture.metadata)
        return fixture
