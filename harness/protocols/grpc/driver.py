"""gRPC for the runner."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness.model.base import Address
from harness.model.errors import Problems, Refused, RunError
from harness.model.resources import Resource, Service
from harness.model.template import is_template, templates_in
from harness.model.wire import GrpcExpect, GrpcPattern, GrpcRequest, pairs
from harness.protocols.driver import Check, Driver, ProtocolContext, Undelivered
from harness.protocols.grpc import calls, protos
from harness.protocols.grpc.calls import Schema
from harness.protocols.grpc.front import GrpcFront
from harness.protocols.grpc.messages import build
from harness.protocols.grpc.mock import GrpcMock, prepare_fixture
from harness.protocols.grpc.proxy import GrpcProxy
from harness.protocols.grpc.server import Channels, grpc, send_all
from harness.protocols.journal import with_defaults
from harness.system.listener import Listener


@contextmanager
def _blaming(resource: Resource[Any], part: str, *path: str | int) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise Refused.at(resource.file, f"{part}: {error}", resource.line_of(*path)) from None


class GrpcDriver(Driver):
    def __init__(self, surroundings: ProtocolContext) -> None:
        super().__init__(surroundings)
        self._services = [service for service in surroundings.plan.services if service.kind == "grpc"]
        self._schemas = {service.id: Schema() for service in self._services}
        self._channels = Channels()

    def check(self) -> None:
        plan, problems = self.surroundings.plan, Problems()
        for service in self._services:
            assert plan.environment
            place = ("services", plan.services.index(service))
            with problems.gathering():
                with _blaming(plan.environment, f"service {service.id}", *place, "proto"):
                    schema = self._load_local(service, Path(plan.environment.file).parent)
                for index, fixture in enumerate(service.fixtures if schema.service else ()):
                    with _blaming(plan.environment, f"fixture {index + 1} of {service.id}", *place, "fixtures", index):
                        if not templates_in(fixture.when):
                            prepare_fixture(fixture, schema)
        for test in plan.tests:
            with problems.gathering(), _blaming(test, f"test {test.name}"):
                for step in test.spec.all_steps:
                    named = [(call.service_id, call.grpc) for call in step.expect.calls if call.grpc]
                    if step.request.grpc and not is_template(step.request.grpc.target):
                        named.append((self._service_at(step.request.grpc).id, step.request.grpc))  # type: ignore[arg-type]
                    for service_id, part in named:
                        if self._schemas[service_id].service and not templates_in([part.service, part.method]):
                            self._schemas[service_id].method(part.method, part.service)
        problems.refuse_if_any()

    def _load_local(self, service: Service, beside: Path) -> Schema:
        schema, proto = self._schemas[service.id], service.proto
        if proto and schema.service is None:
            if inline := proto.internal:
                schema.service = protos.service_in(protos.inline_files(inline), f"{inline.package}.{inline.service}")
            elif proto.external and proto.external.file and not is_template(proto.external.file):
                schema.service = protos.service_in(
                    protos.local_files(proto.external.file, beside), proto.external.service
                )
        return schema

    async def prepare(self) -> None:
        for service in self._services:
            if (external := service.proto and service.proto.external) and external.buf_module:
                files = protos.descriptor_set(await self._download(external.buf_module), external.buf_module)
                self._schemas[service.id].service = protos.service_in(files, external.service)
                self.check()

    async def _download(self, module: str) -> bytes:
        from harness.protocols.http.client import HttpClient

        url = f"{self.surroundings.settings.buf_url.rstrip('/')}{module.removeprefix('buf.build')}/descriptor/main"
        client = HttpClient(self.surroundings.addresses, self.surroundings.credentials)
        try:
            response = await client.send("GET", url, [("Accept-Encoding", "identity")])
        finally:
            await client.close()
        if response.status != 200:
            raise RunError(f"the Buf module {module} could not be fetched: {url} answered {response.status}")
        return bytes(response.body)

    async def connect(self) -> None:
        for service in self._services:
            schema = self._schemas[service.id]
            if schema.service is None and service.proto and service.proto.external:
                target, name = Address.parse(service.grpc_target or ""), service.proto.external.service
                channel = self._channels.to(await self._resolve(target, behind_boundary=True), target)
                schema.service = protos.service_in(await protos.reflected_files(channel, name), name)

    async def _resolve(self, address: Address, *, behind_boundary: bool = False) -> Address:
        try:
            return await self.surroundings.addresses.resolve(address, behind_boundary=behind_boundary)
        except OSError as error:
            raise Undelivered(f"cannot connect to {address}: {error}") from None

    def boundary(self, service: Service) -> Listener:
        context, schema = self.surroundings, self._schemas[service.id]
        is_mock = service.mode == "mocked"
        server = GrpcMock(service, schema, context) if is_mock else GrpcProxy(service, schema, context, self._channels)
        tls = context.authority.server_context(service.offered_at.host) if context.authority and service.tls else None
        return GrpcFront(server, tls, partial(context.journal.record_unreadable, service.id))

    def _service_at(self, request: GrpcRequest) -> Service:
        for service in self._services:
            if service.address.lower() == request.target.lower():
                return service
        raise RunError(f"the target {request.target} is not the address of a grpc service of the Environment")

    def _method(self, request: GrpcRequest) -> Any:
        return self._schemas[self._service_at(request).id].method(request.method, request.service)

    async def send(self, request: GrpcRequest, expect: GrpcExpect, tags: dict[str, str]) -> calls.SeenResponse:
        service, method = self._service_at(request), self._method(request)
        written = [request.message or {}] if request.messages is None else request.messages
        if len(written) != 1 and not method.client_streaming:
            raise RunError(f"{method.name} takes one 'message', not a stream")
        outgoing = [build(method.input_type, fields).SerializeToString() for fields in written]
        metadata = with_defaults(
            with_defaults(pairs(request.metadata), pairs(service.request_defaults.headers)), tags.items()
        )
        self.surroundings.credentials.learn_request("", metadata)
        authority = self.surroundings.authority if service.tls else None
        address = await self._resolve(service.offered_at)
        channel: Any = self._channels.to(address, service.offered_at, authority.certificate if authority else None)
        path, options = calls.path_of(method), {"metadata": calls.outgoing_metadata(metadata)}
        sending = None
        if method.client_streaming:
            call, pending = channel.stream_stream(path)(**options), iter(outgoing)
            sending = asyncio.create_task(send_all(call, lambda: asyncio.sleep(0, next(pending, None))))
        else:
            call = channel.unary_stream(path)(outgoing[0], **options)
        received = []
        try:
            with suppress(grpc.aio.AioRpcError):
                async for raw in call:
                    received.append(raw)  # noqa: PERF401 - those before an error count too
            returned = (*await call.initial_metadata(), *await call.trailing_metadata())
            return calls.SeenResponse(
                lambda: method, (await call.code()).value[0], await call.details(), returned, received
            )
        finally:
            call.cancel()
            if sending:
                sending.cancel()

    def response_check(self, request: GrpcRequest, expect: GrpcExpect) -> Check:
        return calls.response_check(expect, self._method(request))

    def call_check(self, service: Service, pattern: GrpcPattern) -> Check:
        return calls.request_check(pattern, self._schemas[service.id].method(pattern.method, pattern.service))

    async def close(self) -> None:
        await self._channels.close()
