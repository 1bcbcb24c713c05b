"""What a kept stack was made from, so that a later round can tell which services no longer run it."""

import os
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from docker.utils.build import exclude_paths

from harness.stack.isolate import Model, literal

# By path: when it was last changed, and its size.
Files = dict[str, tuple[int, int]]
_CODE = tuple(
    f".{end}"
    for end in [
        "py",
        "js",
        "mjs",
        "cjs",
        "ts",
        "tsx",
        "jsx",
        "rb",
        "php",
        "go",
        "rs",
        "jar",
        "class",
        "dll",
        "so",
        "wasm",
        "sh",
        "html",
        "css",
        "yaml",
        "yml",
        "toml",
    ]
)
_NEVER_LOADED = (".git", "__pycache__")


def stamped(paths: Iterable[str | Path]) -> Files:
    files = {}
    for path in paths:
        with suppress(OSError):
            found = os.stat(path)
            files[str(path)] = found.st_mtime_ns, found.st_size
    return files


def _below(top: Path, ignored: Collection[Path]) -> Iterator[str]:
    if any(map(top.is_relative_to, ignored)):
        return
    if top.is_file():
        yield str(top)
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if name not in _NEVER_LOADED and Path(folder, name) not in ignored]
        yield from (os.path.join(folder, name) for name in names)


def mounted_files(model: Model, service: Model, root: Path, ignored: Collection[Path], *, writable: bool) -> Files:
    """Those of the repository and its neighbours, and not the machine's own."""
    near = root.parent if root.parent.name else root
    binds = (one for one in service.get("volumes") or () if one["type"] == "bind")
    sources = [one["source"] for one in binds if writable != bool(one.get("read_only"))]
    for section in () if writable else ("configs", "secrets"):
        sources += [model[section][one["source"]].get("file") for one in service.get(section) or ()]
    inside = (path for source in sources if source and (path := Path(literal(source))).is_relative_to(near))
    return stamped(file for path in inside for file in _below(path, ignored))


def code_in(places: Iterable[Path]) -> Files:
    """Of the sources of private copies. A developer's own stack goes on changing all else in them."""
    return stamped(file for place in places for file in _below(place, ()) if file.endswith(_CODE))


def build_inputs(build: Model, ignored: Collection[Path]) -> Files:
    context = Path(literal(build.get("context", ".")))
    dockerfile = context / literal(build.get("dockerfile", "Dockerfile"))
    rules = [file for file in (Path(f"{dockerfile}.dockerignore"), context / ".dockerignore") if file.is_file()][:1]
    lines = [line.strip() for file in rules for line in file.read_text(encoding="utf-8-sig").splitlines()]
    ours = [str(path.relative_to(context)) for path in (*ignored, context / ".git") if context in path.parents]
    patterns = [*(line for line in lines if line and not line.startswith("#")), *ours]
    sent = (context / name for name in exclude_paths(str(context), patterns)) if context.is_dir() else ()
    more = (file for one in (build.get("additional_contexts") or {}).values() for file in _below(Path(one), ignored))
    return stamped([dockerfile, *rules, *(path for path in sent if not path.is_dir()), *more])


def tracked(root: Path, paths: Collection[str]) -> set[str]:
    """Those that git knows."""
    listing = ["git", "-C", str(root), "ls-files", "-z", "--recurse-submodules"]
    names = subprocess.run(listing, capture_output=True, check=False).stdout.split(b"\0") if paths else []
    return {str(root / os.fsdecode(name)) for name in names}.intersection(paths)
