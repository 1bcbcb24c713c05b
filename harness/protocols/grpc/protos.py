"""A service's descriptor: written inline, read from a descriptor set, or asked of its server."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from google.api import annotations_pb2, client_pb2, field_behavior_pb2, httpbody_pb2, resource_pb2
from google.protobuf import any_pb2, duration_pb2, empty_pb2, field_mask_pb2, struct_pb2, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from harness.model.errors import RunError, suggestion
from harness.model.grpc import InternalProto
from harness.protocols.grpc.schema import Schema

# An Any may hold these though no file imports them, and a descriptor set may have left them out.
_ALWAYS_THERE = (
    any_pb2,
    duration_pb2,
    empty_pb2,
    field_mask_pb2,
    struct_pb2,
    timestamp_pb2,
    wrappers_pb2,
    annotations_pb2,
    field_behavior_pb2,
    httpbody_pb2,
    resource_pb2,
    client_pb2,
    error_details_pb2,
    status_pb2,
)


def inline_files(proto: InternalProto) -> list[FileDescriptorProto]:
    file = FileDescriptorProto(name=f"{proto.package}.proto", package=proto.package, syntax="proto3")
    service = file.service.add(name=proto.service)
    for method in proto.methods:
        for suffix, shape in (("Request", method.request), ("Response", method.response)):
            message = file.message_type.add(name=method.name + suffix)
            for number, field in enumerate(shape.fields, 1):
                label: Any = "LABEL_REPEATED" if field.repeated else "LABEL_OPTIONAL"
                kind = FieldDescriptorProto.Type.Value(f"TYPE_{field.type.upper()}")
                message.field.add(name=field.name, number=number, type=kind, label=label)
        name = f".{proto.package}.{method.name}"
        service.method.add(name=method.name, input_type=f"{name}Request", output_type=f"{name}Response")
    return [file]


def descriptor_set(content: bytes, origin: object) -> list[FileDescriptorProto]:
    try:
        return list(FileDescriptorSet.FromString(content).file)
    except DecodeError:
        raise RunError(f"{origin} is neither a .proto file nor a descriptor set") from None


async def reflected_files(channel: Any, service: str) -> tuple[list[FileDescriptorProto], list[FileDescriptorProto]]:
    """Those that the service needs, and those of the server's other services."""
    from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

    from harness.protocols.grpc.server import grpc

    async def ask(**question: str) -> Any:
        # The two versions of the reflection service differ only in name.
        for version in ("v1", "v1alpha"):
            method = channel.unary_stream(f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo")
            try:
                async for raw in method(ServerReflectionRequest(**question).SerializeToString(), timeout=10):
                    return ServerReflectionResponse.FromString(raw)
            except grpc.aio.AioRpcError as error:
                if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                    raise RunError(f"cannot ask for {service} by reflection: {error.details()}") from None
        raise RunError(f"the server of {service} offers no reflection; turn it on, or give a proto file")

    files: dict[str, FileDescriptorProto] = {}
    asked: set[str] = set()

    async def fetch(**question: str) -> None:
        found = (await ask(**question)).file_descriptor_response.file_descriptor_proto
        for file in map(FileDescriptorProto.FromString, found):
            files.setdefault(file.name, file)
        while wanted := {name for file in files.values() for name in file.dependency} - asked - set(files):
            asked.add(name := min(wanted))
            await fetch(file_by_filename=name)

    await fetch(file_containing_symbol=service)
    needed = list(files.values())
    with suppress(RunError):
        for other in (await ask(list_services="*")).list_services_response.service:
            if other.name not in services_in(files.values()):
                await fetch(file_containing_symbol=other.name)
    return needed, list(files.values())[len(needed) :]


def services_in(files: Iterable[FileDescriptorProto]) -> list[str]:
    return [f"{file.package}.{one.name}".lstrip(".") for file in files for one in file.service]


@cache
def _bundled() -> dict[str, FileDescriptorProto]:
    files, pending = {}, [module.DESCRIPTOR for module in _ALWAYS_THERE]
    while pending:
        file = pending.pop()
        files[file.name] = FileDescriptorProto.FromString(file.serialized_pb)
        pending += file.dependencies
    return files


def load(schema: Schema, files: Sequence[FileDescriptorProto], others: Sequence[FileDescriptorProto] = ()) -> None:
    """Into a pool of its own, since two services may bring different files of one name. `others` need not fit."""
    if schema.name not in (offered := services_in(files)):
        raise RunError(f"the proto has no service '{schema.name}'; {suggestion(schema.name, offered)}")
    pool, pending = DescriptorPool(), _bundled() | {file.name: file for file in (*others, *files)}

    def add(name: str) -> None:
        if file := pending.pop(name, None):
            for dependency in file.dependency:
                add(dependency)
            pool.Add(file)

    try:
        for file in files:
            add(file.name)
    except TypeError as error:
        rule = "a descriptor set needs --include_imports, and no two files may define one name"
        raise RunError(f"the proto of {schema.name} is not whole ({rule}): {error}") from None
    for name in list(pending):
        with suppress(TypeError):
            add(name)
    schema.service, schema.offered = pool.FindServiceByName(schema.name), [*offered, *services_in(others)]
