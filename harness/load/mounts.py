"""The local paths that a scenario's Compose files use, from a plain reading of them."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness.load.documents import Document, load_plain
from harness.load.layout import Layout
from harness.load.project import Project
from harness.model.errors import Problem

Place = tuple[str | int, ...]
_VARIABLE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)(?:(:?[-?+])([^{}]*))?\}")
# A source with one of these endings is a file, even where it is mounted writable.
_FILES = (".conf", ".cfg", ".cnf", ".ini", ".json", ".yaml", ".yml", ".toml", ".xml", ".sql", ".sh", ".py", ".pem")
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
    own = {"REPO_ROOT": str(project.root), "SCENARIO_ID": layout.id}
    variables = project.settings.env | layout.settings.env | own
    # Every file's paths start from the directory of the first.
    first = layout.compose_files[0].parent if layout.compose_files else layout.directory
    below = next((first.relative_to(layer) for layer in layout.layers if first.is_relative_to(layer)), None)
    origins = (first,) if below is None else tuple(layer / below for layer in layout.layers)
    variables["SCENARIO_DIR"] = "." if first in layout.layers else str(layout.directory)
    pending, read = [(file, origins) for file in layout.compose_files], set()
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


def missing_mounts(project: Project, layout: Layout) -> Iterator[Problem]:
    """The engine would make a directory of each, and the service would run without its file.

    A script that brings the stack up may first write one.
    """
    mounts = [path for path in local_paths(project, layout) if path.kind.endswith("mount")]
    data = [one for path in mounts if path.kind == "mount" for one in path.candidates if one.suffix not in _FILES]
    made = [one for one in data if not one.exists()]
    for path in () if layout.script("up") else mounts:
        inside = [one for one in path.candidates if one.is_relative_to(project.root)]
        is_there = any(one.exists() or any(map(one.is_relative_to, made)) for one in inside)
        if path.is_certain and inside and not is_there and not _is_replaced(path, mounts):
            message = f"mounts {path.written}, which {layout.id} does not have; add it, or correct the path"
            yield path.document.problem(message, *path.place)


def _is_replaced(mount: LocalPath, mounts: list[LocalPath]) -> bool:
    """Whether it may never be made: its service has a profile, or a later file changes that service's mounts."""
    later = mounts[mounts.index(mount) :]
    has_profile = mount.document.value["services"][mount.place[1]].get("profiles")
    return bool(has_profile) or any(
        one.document is not mount.document and one.place[1] == mount.place[1] for one in later
    )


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
