"""Descriptors from the files that an Environment names."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from google.api import annotations_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from harness.model.errors import Problem, Refused, RunError
from harness.model.grpc import ExternalProto
from harness.protocols.grpc.protos import descriptor_set

_PROTOC_ERROR = re.compile(r"^(.+?):(\d+):\d+: (?!warning)(.*)$", re.MULTILINE)
_GOOGLE = Path(annotations_pb2.__file__).parents[1]
# grpc_tools adds google/protobuf itself.
_BUNDLED_ROOTS = [f"google/{folder}={_GOOGLE / folder}" for folder in ("api", "rpc", "type")]


def local_files(proto: ExternalProto, beside: Path) -> list[FileDescriptorProto]:
    """Each file is compiled alone, so one may come under two names, and two under one. Its place tells them apart."""
    given = [_found("the import path", name, beside, Path.is_dir) for name in proto.import_paths]
    by_place: dict[Path | str, FileDescriptorProto] = {}
    for file in (_found("the proto", name, beside, Path.is_file) for name in proto.all_files):
        # Imports are written from the root of the proto tree, which may be any directory above.
        roots = [*given, *file.parents, beside.resolve(), Path.cwd()] if file.suffix == ".proto" else []
        parts = _compiled(file, roots) if roots else descriptor_set(file.read_bytes(), file)
        places = {part.name: _place(part.name, roots) for part in parts}
        for part in parts:
            if (place := places[part.name]) not in by_place:
                if any(part.name == other.name for other in by_place.values()):
                    part.name = f"{len(by_place)}/{part.name}"
                by_place[place] = part
                imported = (by_place.get(places.get(name, name)) for name in part.dependency)
                part.dependency[:] = [one.name if one else n for one, n in zip(imported, part.dependency, strict=True)]
    return list(by_place.values())


def _found(what: str, name: str, beside: Path, exists: Callable[[Path], bool]) -> Path:
    for path in (beside / name, Path(name)):
        if exists(path):
            return path.resolve()
    raise RunError(f"{what} {name} is neither in {beside} nor in the working directory; correct its path")


def _place(name: str, roots: Sequence[Path]) -> Path | str:
    return next(((root / name).resolve() for root in roots if (root / name).is_file()), name)


def _compiled(file: Path, roots: Sequence[Path]) -> list[FileDescriptorProto]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "set")
        paths = [f"--proto_path={root}" for root in (*roots, *_BUNDLED_ROOTS)]
        command = [sys.executable, "-m", "grpc_tools.protoc", *paths, "--include_imports", f"-o{output}", str(file)]
        compiled = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
        if compiled.returncode == 0:
            return descriptor_set(output.read_bytes(), file)
    problems = [
        Problem(_with_remedy(message), str(_place(where, roots)), int(line))
        for where, line, message in _PROTOC_ERROR.findall(compiled.stderr)
    ]
    raise Refused(*problems or [Problem(compiled.stderr.strip(), str(file))])


def _with_remedy(message: str) -> str:
    if "was not found" not in message:
        return message
    return f"{message.rstrip('.')}; if it is elsewhere, add the folder that its path starts from to `import_paths`"
