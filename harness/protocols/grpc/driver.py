"""gRPC for the runner."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.model.base import Address
from harness.model.errors import Problems, Refused, RunError
from harness.model.grpc import GrpcExpect, GrpcPattern, GrpcRequest
from harness.model.resources import Fixture, Resource, Service, Step
from harness.model.template import is_template, templates_in
from harness.model.wire import pairs
from harness.protocols.driver import Check, Driver, ProtocolContext, Undelivered
from harness.protocols.grpc import calls, checks, protoc, protos
from harness.protocols.grpc.boundary import shared_boundary
from harness.protocols.grpc.messages import serialized
from harness.protocols.grpc.mock import prepare_fixture
from harness.protocols.grpc.schema import Schema, owner, path_of, service_of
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
        self._schemas = {one.id: Schema(one.proto.service) for one in self._services if one.proto}
        self._boundaries: dict[Address, Listener] = {}
        self._channels = Channels()

    def check(self) -> None:
        plan, problems = self.surroundings.plan, Problems()
        for index, service in enumerate(plan.services):
            assert plan.environment
            with problems.gathering(), _blaming(plan.environment, f"service {service.id}", "services", index, "proto"):
                self._load_local(service, Path(plan.environment.file).parent)
        for index, service in enumerate(plan.services):
            assert plan.environment
            for number, fixture in enumerate(service.fixtures if self._has_proto(service.id) else ()):
                place = ("services", index, "fixtures", number)
                with problems.gathering(), _blaming(plan.environment, f"fixture {number + 1} of {service.id}", *place):
                    self._check_fixture(service.id, fixture)
        for test in plan.tests:
            for name, fixtures in test.spec.fixtures.items():
                for number, fixture in enumerate(fixtures if self._has_proto(name) else (), 1):
                    with problems.gathering(), _blaming(test, f"fixture {number} of {name}", "fixtures", name):
                        self._check_fixture(name, fixture)
        # The cases of a Test, and the Tests that use a file of steps, share what is written.
        for step in {(id(step.request), id(step.expect)): step for step in plan.steps}.values():
            with problems.gathering():
                try:
                    self._check_step(step)
                except RunError as error:
                    raise Refused.at(step.origin.file, str(error), step.origin.line) from None
        problems.refuse_if_any()

    def _check_fixture(self, service_id: str, fixture: Fixture) -> None:
        if fixture.when.grpc and not is_template(fixture.when.grpc.method):
            self._own_method(service_id, prepare_fixture(fixture, self._schemas[service_id]).method)

    def _check_step(self, step: Step) -> None:
        for call in step.expect.calls:
            part = call.grpc
            if part and self._has_proto(call.service_id) and not templates_in([part.service, part.method]):
                checks.request_check(part, self._called_method(call.service_id, part))
        request = step.request.grpc
        is_fixed = request and not templates_in([request.target, request.service, request.method])
        if request and is_fixed and step.expect.grpc and self._has_proto(self._service_for(request).id):
            method = self._method(request)
            checks.content_check(step.expect.grpc, method.output_type)
            for message in (request.message, *(request.messages or ())):
                if type(message) is str:
                    serialized(method.input_type, message)

    def _has_proto(self, service_id: str) -> bool:
        return service_id in self._schemas and self._schemas[service_id].service is not None

    def _load_local(self, service: Service, beside: Path) -> None:
        if not service.proto or service.id not in self._schemas or self._has_proto(service.id):
            return
        schema, external = self._schemas[service.id], service.proto.external
        if inline := service.proto.internal:
            protos.load(schema, protos.inline_files(inline))
        elif external and external.all_files and not templates_in(external):
            protos.load(schema, protoc.local_files(external, beside))

    async def prepare(self) -> None:
        for service in self._services:
            if (external := service.proto and service.proto.external) and external.buf_module:
                files = protos.descriptor_set(await self._download(external.buf_module), external.buf_module)
                protos.load(self._schemas[service.id], files)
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
                protos.load(schema, *await protos.reflected_files(channel, name))

    async def _resolve(self, address: Address, *, behind_boundary: bool = False) -> Address:
        try:
            return await self.surroundings.addresses.resolve(address, behind_boundary=behind_boundary)
        except OSError as error:
            raise Undelivered(f"cannot connect to {address}: {error}") from None

    def boundary(self, service: Service) -> Listener:
        if (address := service.offered_at) not in self._boundaries:
            services = self._at(service.address)
            schemas = [self._schemas[one.id] for one in services]
            self._boundaries[address] = shared_boundary(services, schemas, self.surroundings, self._channels)
        return self._boundaries[address]

    def _at(self, address: str) -> list[Service]:
        return [service for service in self._services if service.address.lower() == address.lower()]

    def _owner(self, address: str, name: str) -> Service:
        services = self._at(address)
        if not services:
            raise RunError(f"the target {address} is not the address of a grpc service of the Environment")
        schemas = [self._schemas[service.id] for service in services]
        # A Test may leave out the package.
        name = next((schema.name for schema in schemas if schema.name.rpartition(".")[2] == name), name)
        return services[schemas.index(owner(schemas, name))]

    def _service_for(self, request: GrpcRequest) -> Service:
        return self._owner(request.target, service_of(request.method) or request.service)

    def _method(self, request: GrpcRequest) -> Any:
        return self._schemas[self._service_for(request).id].method(request.method, request.service)

    def _called_method(self, service_id: str, pattern: GrpcPattern) -> Any:
        return self._own_method(service_id, self._schemas[service_id].method(pattern.method, pattern.service))

    def _own_method(self, service_id: str, method: Any) -> Any:
        """A count of 0 would hold for ever at a service whose neighbour gets those calls."""
        address = next(service.address for service in self._services if service.id == service_id)
        name = method.containing_service.full_name
        if (found := self._owner(address, name).id) != service_id:
            raise RunError(f"calls of {name} at {address} go to the service '{found}', so put this under '{found}'")
        return method

    async def send(self, request: GrpcRequest, expect: GrpcExpect, tags: dict[str, str]) -> calls.SeenResponse:
        service, method = self._service_for(request), self._method(request)
        written = [{} if request.message is None else request.message] if request.messages is None else request.messages
        if len(written) != 1 and not method.client_streaming:
            raise RunError(f"{method.name} takes one 'message', not a stream")
        outgoing = [serialized(method.input_type, fields) for fields in written]
        metadata = with_defaults(
            with_defaults(pairs(request.metadata), pairs(service.request_defaults.headers)), tags.items()
        )
        self.surroundings.credentials.learn_request("", metadata)
        authority = self.surroundings.authority if service.tls else None
        address = await self._resolve(service.offered_at)
        channel: Any = self._channels.to(address, service.offered_at, authority.certificate if authority else None)
        path, options = path_of(method), {"metadata": calls.outgoing_metadata(metadata)}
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
            headers, trailers = tuple(await call.initial_metadata()), tuple(await call.trailing_metadata())
            return calls.SeenResponse(
                lambda: method, (await call.code()).value[0], await call.details() or "", headers, trailers, received
            )
        finally:
            call.cancel()
            if sending:
                sending.cancel()

    def response_check(self, request: GrpcRequest, expect: GrpcExpect) -> Check:
        return checks.response_check(expect, self._method(request))

    def call_check(self, service: Service, pattern: GrpcPattern) -> Check:
        return checks.request_check(pattern, self._called_method(service.id, pattern))

    async def close(self) -> None:
        await self._channels.close()
