"""The local paths that a scenario's Compose files use, from a plain reading of them."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness.load.documents import Document, load_plain
from harness.load.layout import Layout
from harness.load.project import Project

Place = tuple[str | int, ...]
_VARIABLE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)(?:(:?[-?+])([^{}]*))?\}")
_OF_THE_RUN = ("E2E_RESULTS_DIR", "E2E_LOG_DIR", "E2E_CA_FILE")


class LocalPath(NamedTuple):
    """`candidates` are where it may be, since an inherited path may be in any layer; none if a variable hides it.

    `is_certain`: no variable of the caller can make it another.
    """

    kind: str
    written: str
    candidates: list[Path]
    is_certain: bool
    document: Document[Any]
    place: Place


def local_paths(project: Project, layout: Layout) -> Iterator[LocalPath]:
    """Also those of the files that they include or extend. The results directory is passed over."""
    own = {"REPO_ROOT": str(project.root), "SCENARIO_DIR": ".", "SCENARIO_ID": layout.id}
    variables = project.settings.env | layout.settings.env | own
    pending, read = [(file, layout.layers) for file in layout.compose_files], set()
    while pending:
        file, bases = pending.pop(0)
        read.add(file)
        document = load_plain(file)
        for kind, written, place in _references(document.value if isinstance(document.value, dict) else {}):
            if not isinstance(written, str) or "://" in written or any(name in written for name in _OF_THE_RUN):
                continue
            text, is_certain = _interpolated(written, variables)
            path = text and (text.partition(":")[0] if kind.endswith("mount") else text)
            if kind.endswith("mount") and path and not path.startswith((".", "/", "~")) and is_certain:
                continue  # A named volume.
            # One that leaves the directory starts from the scenario's own.
            starts = bases[-1:] if path and os.path.normpath(path).startswith("..") else bases
            found = [Path(os.path.normpath(start / os.path.expanduser(path))) for start in starts] if path else []
            yield LocalPath(kind, path or written, found, is_certain, document, place)
            inner = (one for one in found if kind in ("include", "extends") and one.is_file() and one not in read)
            pending += [(one, (one.parent,)) for one in inner]


def _interpolated(text: str, variables: Mapping[str, str]) -> tuple[str | None, bool]:
    unknown, defaulted = list[str](), list[str]()

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if not name or name in variables:
            return variables[name] if name else "$"
        (defaulted if (found[3] or "").endswith("-") else unknown).append(name)
        return found[4] or ""

    filled = _VARIABLE.sub(value, text)
    return None if unknown else filled, not unknown and not defaulted


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _field(value: Any, key: str) -> Any:
    """Compose takes most things as a bare value, or as a mapping with that value under a key."""
    return value.get(key) if isinstance(value, dict) else value


def _references(model: dict[str, Any]) -> Iterator[tuple[str, Any, Place]]:
    for entry in _as_list(model.get("include")):
        for path in _as_list(_field(entry, "path")):
            yield "include", path, ("include",)
            yield "env_file", os.path.join(os.path.dirname(str(path)), ".env"), ("include",)
    for section in ("configs", "secrets"):
        for name, entry in _as_mapping(model.get(section)).items():
            yield section, _field(entry, "file"), (section, name)
    for name, service in _as_mapping(model.get("services")).items():
        for kind, path, place in _of_service(_as_mapping(service)):
            yield kind, path, ("services", name, *place)


def _of_service(service: dict[str, Any]) -> Iterator[tuple[str, Any, Place]]:
    for index, volume in enumerate(_as_list(service.get("volumes"))):
        if isinstance(volume, dict) and volume.get("type") == "bind":
            source = volume.get("source")
            source = f"./{source}" if isinstance(source, str) and source[:1] not in "./~$" else source
            yield "read-only mount" if volume.get("read_only") else "mount", source, ("volumes", index)
        elif isinstance(volume, str) and ":" in volume:
            is_read_only = "ro" in volume.rpartition(":")[2].split(",")
            yield "read-only mount" if is_read_only else "mount", volume, ("volumes", index)
    if build := service.get("build"):
        yield "build", (context := _field(build, "context") or "."), ("build",)
        if dockerfile := _as_mapping(build).get("dockerfile"):
            yield "build", os.path.join(str(context), str(dockerfile)), ("build",)
        more = _as_mapping(build).get("additional_contexts")
        for path in more.values() if isinstance(more, dict) else (str(one).partition("=")[2] for one in _as_list(more)):
            yield "build", path, ("build",)
    for entry in _as_list(service.get("env_file")):
        yield "env_file", _field(entry, "path"), ("env_file",)
    yield "extends", _as_mapping(service.get("extends")).get("file"), ("extends",)
