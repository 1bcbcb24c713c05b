"""The files of the repository that a scenario uses, as far as its own files show."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.load.layout import Layout
from harness.load.mounts import local_paths
from harness.load.project import Project

# In any file: a path from the root or the scenario, or one that leads up.
_REST = r"""/[^\s"':;,$*?)\]}]*"""
_PATH = re.compile(rf"""(?:\$\{{?|\benv\.)(REPO_ROOT|SCENARIO_DIR)\b[ }}"]*({_REST})|(?<![\w.])(\.\.{_REST})""")
_LARGEST_TEXT = 1 << 20


class Dependencies(NamedTuple):
    """`is_open`: it mounts or builds something that a variable of the caller names, which could be anything."""

    paths: set[Path]
    is_open: bool


def dependencies(project: Project, layout: Layout) -> Dependencies:
    local = list(local_paths(project, layout))
    paths = {path for one in local for path in one.candidates} | set(layout.compose_files)
    paths.update(file.with_name(".env") for file in layout.compose_files[:1])
    pending, read = [file for layer in layout.layers for file in _files_under(layer)], set()
    while pending:
        read.add(file := pending.pop())
        named = {file.resolve()} if file.is_symlink() else set()
        named.update(_named_in(file, project.root, layout.directory) if file not in layout.compose_files else ())
        paths |= named
        # A script that is sourced, or a proto that is imported, may name more.
        pending += [path for path in named if path.is_file() and path not in read]
    return Dependencies(paths, any(not one.candidates for one in local))


def _files_under(directory: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(directory):
        yield from (Path(folder, name) for name in names)
        yield from (path for name in subfolders if (path := Path(folder, name)).is_symlink())


def _named_in(file: Path, root: Path, scenario: Path) -> Iterator[Path]:
    with suppress(OSError):
        text = file.read_text(errors="replace") if file.is_file() and file.stat().st_size <= _LARGEST_TEXT else ""
        for variable, below, upward in _PATH.findall(text):
            starts = {root if variable == "REPO_ROOT" else scenario} if variable else {file.parent, scenario}
            found = (Path(os.path.normpath(f"{start}/{below or upward}")) for start in starts)
            yield from (path for path in found if path.is_relative_to(root))
