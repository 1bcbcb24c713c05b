"""A service's descriptor: written inline, compiled from a .proto, downloaded, or asked of its server."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from harness.model.errors import Problem, Refused, RunError, suggestion
from harness.model.resources import InternalProto

_PROTOC_ERROR = re.compile(r"^(.+?):(\d+):\d+: (?!warning)(.*)$", re.MULTILINE)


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


def local_files(name: str, beside: Path) -> list[FileDescriptorProto]:
    file = next((path.resolve() for path in (beside / name, Path(name)) if path.is_file()), None)
    if file is None:
        raise RunError(f"the proto {name} is neither in {beside} nor in the working directory")
    if file.suffix != ".proto":
        return descriptor_set(file.read_bytes(), file)
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "set")
        # Imports are written from the root of the proto tree, which may be any directory above.
        roots = [f"--proto_path={root}" for root in (*file.parents, beside.resolve(), Path.cwd())]
        command = [sys.executable, "-m", "grpc_tools.protoc", *roots, "--include_imports", f"-o{output}", str(file)]
        compiled = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
        if compiled.returncode == 0:
            return descriptor_set(output.read_bytes(), file)
    errors = _PROTOC_ERROR.findall(compiled.stderr)
    problems = [Problem(message, str(file.parent / where), int(line)) for where, line, message in errors]
    raise Refused(*problems or [Problem(compiled.stderr.strip(), str(file))])


async def reflected_files(channel: Any, service: str) -> list[FileDescriptorProto]:
    from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

    from harness.protocols.grpc.server import grpc

    async def ask(**question: str) -> list[FileDescriptorProto]:
        # The two versions of the reflection service differ only in name.
        for version in ("v1", "v1alpha"):
            method = channel.unary_stream(f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo")
            try:
                async for raw in method(ServerReflectionRequest(**question).SerializeToString(), timeout=10):
                    found = ServerReflectionResponse.FromString(raw).file_descriptor_response.file_descriptor_proto
                    return [FileDescriptorProto.FromString(file) for file in found]
            except grpc.aio.AioRpcError as error:
                if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                    raise RunError(f"cannot ask for {service} by reflection: {error.details()}") from None
        raise RunError(f"the server of {service} offers no reflection; turn it on, or give a proto file")

    files = {file.name: file for file in await ask(file_containing_symbol=service)}
    asked = set(files)
    while wanted := {name for file in files.values() for name in file.dependency} - asked - set(files):
        asked |= wanted
        for name in wanted:
            files |= {file.name: file for file in await ask(file_by_filename=name)}
    return list(files.values())


def service_in(files: Iterable[FileDescriptorProto], service: str) -> Any:
    """In a pool of its own, since two services may bring different files of one name."""
    pool, pending = DescriptorPool(), {file.name: file for file in files}
    offered = [f"{file.package}.{one.name}".lstrip(".") for file in pending.values() for one in file.service]
    if service not in offered:
        raise RunError(f"the proto has no service '{service}'; {suggestion(service, offered)}")

    def add(name: str) -> None:
        if file := pending.pop(name, None):
            for dependency in file.dependency:
                add(dependency)
            pool.Add(file)

    try:
        for name in list(pending):
            add(name)
    except TypeError as error:
        raise RunError(
            f"the proto of {service} is not whole (a descriptor set needs --include_imports): {error}"
        ) from None
    return pool.FindServiceByName(service)
