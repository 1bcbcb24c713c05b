"""Private copies of the directories in which a developer's own stack keeps its data."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.model.errors import RunError
from harness.stack.isolate import Model, escaped, literal
from harness.system.output import Output

_MAX_BYTES = 1 << 30
_PLACEHOLDERS = (".gitkeep", ".gitignore")


class _Mount(NamedTuple):
    holder: Model
    key: str
    is_writable: bool

    @property
    def source(self) -> Path:
        return Path(literal(self.holder[self.key])).resolve()


def _mounts(model: Model) -> Iterator[_Mount]:
    for service in model["services"].values():
        binds = (volume for volume in service.get("volumes") or () if volume["type"] == "bind")
        yield from (_Mount(volume, "source", not volume.get("read_only")) for volume in binds)
    for volume in (model.get("volumes") or {}).values():
        if "bind" in (options := volume.get("driver_opts") or {}).get("o", "") and "device" in options:
            yield _Mount(options, "device", True)


def _holds_data(source: Path) -> bool:
    if not source.exists():
        return True
    if not (source.is_dir() or source.is_file()):
        return False
    # From its parent, since a database's own directory may be closed to this user.
    listing = ["git", "-C", str(source.parent), "--literal-pathspecs", "ls-files", "-z", "--", source.name]
    tracked = subprocess.run(listing, capture_output=True, check=False).stdout.split(b"\0")
    return all(os.fsdecode(os.path.basename(name)) in _PLACEHOLDERS for name in tracked if name)


def _copy(source: Path, copy: Path, root: Path) -> None:
    def refusal(why: object) -> RunError:
        name = source.relative_to(root)
        remedy = f"to let the tests use and change it, list {name} under compose.shared in scenario.yaml"
        return RunError(f"the data in {name} cannot be copied for this run: {why}; {remedy}")

    def unreadable(error: OSError) -> None:
        raise refusal(f"{error.filename} is unreadable")

    copy.parent.mkdir(parents=True)
    if not source.exists():
        copy.mkdir()
        return
    size = 0
    whole = os.walk(source, onerror=unreadable) if source.is_dir() else [(str(source.parent), [], [source.name])]
    for folder, _, names in whole:
        size += sum(os.lstat(os.path.join(folder, name)).st_size for name in names)
        if size > _MAX_BYTES:
            raise refusal("it is larger than the limit of 1 GiB")
    # Unlike shutil, it keeps the owners, on which a database insists.
    done = subprocess.run(["cp", "-RPp", source, copy], capture_output=True, check=False)
    if done.returncode:
        raise refusal(Output.of(done.returncode, done.stdout, done.stderr).stderr.partition("\n")[0])


def use_private_copies(
    model: Model, root: Path, left_alone: Sequence[Path], copies: Path, copied: dict[Path, Path]
) -> None:
    """Every mount of such a directory, or of a part of it, then leads to the one copy. `copied` is added to."""
    mounts = [(mount, mount.source) for mount in _mounts(model)]
    mounts = [one for one in mounts if not any(one[1].is_relative_to(other.resolve()) for other in left_alone)]
    for source in sorted({source for mount, source in mounts if mount.is_writable and root in source.parents}):
        if not any(map(source.is_relative_to, copied)) and _holds_data(source):
            copied[source] = copies / str(len(copied)) / source.name
            _copy(source, copied[source], root)
    for mount, source in mounts:
        if outer := next((outer for outer in copied if source.is_relative_to(outer)), None):
            mount.holder[mount.key] = escaped(copied[outer] / source.relative_to(outer))
