"""The local paths that a scenario's Compose files use, from a plain reading of them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.load.documents import Document, load_plain
from harness.load.layout import Layout


class LocalPath(NamedTuple):
    kind: str
    relative: str
    document: Document[Any]
    place: tuple[str | int, ...]

    def candidates(self, layout: Layout) -> list[Path]:
        """An inherited path may be in any layer. One that leaves the directory starts from the scenario's own."""
        layers = layout.layers[-1:] if os.path.normpath(self.relative).startswith("..") else layout.layers
        return [Path(os.path.normpath(layer / self.relative)) for layer in layers]


def local_paths(layout: Layout) -> Iterator[LocalPath]:
    """Interpolated and absolute paths are passed over."""
    for file in layout.compose_files:
        document = load_plain(file)
        for kind, path, place in _references(document.value if isinstance(document.value, dict) else {}):
            if isinstance(path, str) and not path.startswith(("/", "~")) and "$" not in path and "://" not in path:
                yield LocalPath(kind, path, document, place)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _field(value: Any, key: str) -> Any:
    """Compose takes most things as a bare value, or as a mapping with that value under a key."""
    return value.get(key) if isinstance(value, dict) else value


def _references(model: dict[str, Any]) -> Iterator[tuple[str, Any, tuple[str | int, ...]]]:
    for entry in _as_list(model.get("include")):
        for path in _as_list(_field(entry, "path")):
            yield "include", os.path.dirname(str(path)) or path, ("include",)
    for section in ("configs", "secrets"):
        for name, entry in model[section].items() if isinstance(model.get(section), dict) else ():
            yield section, _field(entry, "file"), (section, name)
    for name, service in model["services"].items() if isinstance(model.get("services"), dict) else ():
        if not isinstance(service, dict):
            continue
        for index, volume in enumerate(_as_list(service.get("volumes"))):
            is_bind = volume.get("type") == "bind" if isinstance(volume, dict) else str(volume).startswith(".")
            if is_bind:
                yield "bind", str(_field(volume, "source")).partition(":")[0], ("services", name, "volumes", index)
        if build := service.get("build"):
            yield "build", _field(build, "context") or ".", ("services", name, "build")
        for entry in _as_list(service.get("env_file")):
            yield "env_file", _field(entry, "path"), ("services", name, "env_file")
        if isinstance(service.get("extends"), dict):
            yield "extends", service["extends"].get("file"), ("services", name, "extends")
