"""Which Compose files a scenario runs, found as Compose itself would find them."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.load.project import Project
from harness.model.base import Invalid
from harness.model.scenario import ComposeSettings

_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_OVERRIDES = tuple(f"{stem}.override.{suffix}" for stem in ("compose", "docker-compose") for suffix in ("yml", "yaml"))
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export +)?(COMPOSE_\w+) *[=:] *(?:"(.*?)"|'(.*?)'|(.*?))[ \t]*(?: #.*)?$""", re.M
)

Find = Callable[[str], Path | None]


class ComposeFiles(NamedTuple):
    """`home` is where a developer runs them too. It is None for files that are the scenario's alone."""

    files: Sequence[Path] = ()
    home: Path | None = None


def compose_variables(env_file: Path | None) -> dict[str, str]:
    """The settings of Compose itself in a `.env`."""
    with suppress(OSError):
        text = env_file.read_text(encoding="utf-8-sig", errors="replace") if env_file else ""
        return {name: "".join(spellings) for name, *spellings in _ASSIGNMENT.findall(text)}
    return {}


def _in_directory(directory: Path) -> Find:
    return lambda name: path if (path := Path(os.path.normpath(directory / name))).is_file() else None


def _first(find: Find, names: Sequence[str]) -> list[Path]:
    return [path for name in names if (path := find(name))][:1]


def _each(find: Find, names: Sequence[str], named_by: str, *place: str) -> list[Path]:
    if absent := [name for name in names if not find(name)]:
        raise Invalid(f"{named_by} names {absent[0]}, which is not a file; correct it", *place)
    return [path for name in names if (path := find(name))]


def _by_variable(find: Find, env: Mapping[str, str]) -> list[Path]:
    variables = compose_variables(find(".env")) | dict(env)
    names = variables.get("COMPOSE_FILE", "").split(variables.get("COMPOSE_PATH_SEPARATOR") or os.pathsep)
    return _each(find, list(filter(None, names)), "COMPOSE_FILE", "env")


def usual_files(directory: Path, env: Mapping[str, str]) -> list[Path]:
    """Those that a bare `docker compose` takes there."""
    find = _in_directory(directory)
    main = _first(find, _NAMES)
    return _by_variable(find, env) or (main and main + _first(find, _OVERRIDES))


def find_compose_files(
    project: Project,
    layers: Sequence[Path],
    files: Mapping[str, Path],
    settings: ComposeSettings | None,
    env: Mapping[str, str],
) -> ComposeFiles:
    """`files` are the names in the layers. Raises Invalid at a place in scenario.yaml."""

    def in_layers(name: str) -> Path | None:
        if not re.search(r"[/\\]", name):
            return files.get(name)
        starts = layers[-1:] if name.startswith("..") else reversed(layers)
        return next(filter(None, (_in_directory(layer)(name) for layer in starts)), None)

    mains = [files[name] for name in _NAMES if name in files]
    main = sorted(mains, key=lambda path: -layers.index(path.parent))[:1]
    own = main + _first(files.get, _OVERRIDES)
    if settings:
        home = Path(os.path.normpath(project.root / (settings.directory or ".")))
        found = _each(_in_directory(home), settings.files, "compose.files", "compose", "files") or usual_files(
            home, env
        )
        if found:
            return ComposeFiles(found + own, home)
        if settings.directory or not main:
            raise Invalid(f"there is no Compose file in {home}; correct compose.directory, or give files", "compose")
    if named := _by_variable(in_layers, env):
        return ComposeFiles(named, None if named[0].is_relative_to(project.e2e) else named[0].parent)
    if main and main[0].is_symlink() and not (target := main[0].resolve()).is_relative_to(project.e2e):
        beside = _first(_in_directory(target.parent), _OVERRIDES) if target.name in _NAMES else []
        return ComposeFiles([target, *beside, *own[1:]], target.parent)
    return ComposeFiles(own if main else ())
