"""The one server at an address, which deals each call to the mock or proxy of its service."""

from collections.abc import Sequence
from typing import Any

from grpc_reflection.v1alpha.reflection import enable_server_reflection

from harness.model.resources import Service
from harness.protocols.driver import ProtocolContext
from harness.protocols.grpc.front import GrpcFront
from harness.protocols.grpc.mock import GrpcMock
from harness.protocols.grpc.proxy import GrpcProxy
from harness.protocols.grpc.schema import JoinedPools, Schema, owner, service_of
from harness.protocols.grpc.server import REFLECTION, Channels, GrpcServer


def shared_boundary(
    services: Sequence[Service], schemas: Sequence[Schema], context: ProtocolContext, channels: Channels
) -> GrpcFront:
    behind: dict[Schema, GrpcMock | GrpcProxy] = {
        schema: GrpcMock(one, schema, context) if one.mode == "mocked" else GrpcProxy(one, schema, context, channels)
        for one, schema in zip(services, schemas, strict=True)
    }
    # So that a client needs no proto. Where all are real, their server is asked instead.
    reflects = any(service.mode == "mocked" for service in services)

    def handler_for(path: str) -> Any:
        if reflects and path.startswith(REFLECTION):
            return None
        return behind[owner(schemas, service_of(path))].handler_for(path)

    def note_unreadable(what: str) -> None:
        for service in services:
            context.journal.record_unreadable(service.id, what)

    server, first = GrpcServer(handler_for), services[0]
    if reflects:
        names = {name for schema in schemas for name in (schema.name, *schema.offered)}
        enable_server_reflection(sorted(names), server.server, JoinedPools(schemas))
    tls = context.authority.server_context(first.offered_at.host) if context.authority and first.tls else None
    return GrpcFront(server, tls, note_unreadable)
