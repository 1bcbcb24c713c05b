"""Claiming a results directory, and clearing from it only what a run put there."""

import os
import re
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from harness.model.errors import Refused
from harness.store.layout import ALWAYS_OURS, LOGS, MARKER, REPORTS
from harness.system.locks import try_lock


class Marker(msgspec.Struct):
    """`foreign` was there when the run began. `made` is listed when it ends; what appears later is the user's."""

    run: str = ""
    foreign: list[str] = []
    made: list[str] | None = []


def _read_marker(directory: Path) -> Marker:
    try:
        return msgspec.json.decode((directory / MARKER).read_bytes(), type=Marker)
    except (msgspec.DecodeError, FileNotFoundError):
        return Marker()


def _files(directory: Path) -> list[str]:
    """Relative, and in a form that JSON can hold whatever bytes the names have."""
    found = []
    for folder, subfolders, names in os.walk(directory):
        links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
        found += [os.path.relpath(os.path.join(folder, name), directory) for name in names + links]
    return sorted(name for name in found if name != MARKER)


def _storable(names: list[str]) -> list[str]:
    return [os.fsencode(name).decode(errors="backslashreplace") for name in names]


def claim(wanted: Path, run_id: str) -> tuple[Path, int]:
    """The directory, cleared, and its lock. While another run has `wanted`, it is `wanted.2` and so on."""
    try:
        for number in count(1):
            directory = wanted if number == 1 else wanted.with_name(f"{wanted.name}.{number}")
            directory.mkdir(parents=True, exist_ok=True)
            if (files := _files(directory)) and not (directory / MARKER).exists():
                remedy = "move them, or set E2E_RESULTS_DIR to an empty directory"
                raise Refused.at(directory, f"holds files that no run made, such as {files[0]}; {remedy}")
            if (lock := try_lock(directory / MARKER)) is not None:
                break
        assert lock is not None
        try:
            _clear(directory, run_id)
        except OSError:
            os.close(lock)
            raise
        return directory, lock
    except OSError as error:
        remedy = "fix that, or set E2E_RESULTS_DIR to another directory"
        raise Refused.at(error.filename or wanted, f"cannot be used for results: {error.strerror}; {remedy}") from None


def _clear(directory: Path, run_id: str) -> None:
    marker, files = _read_marker(directory), _files(directory)
    names = _storable(files)
    ours = {*(set(names) - set(marker.foreign) if marker.made is None else marker.made), *ALWAYS_OURS}
    for file, name in zip(files, names, strict=True):
        if name in ours:
            (directory / file).unlink()
    for folder, _, _ in list(os.walk(directory, topdown=False))[:-1]:
        with suppress(OSError):
            os.rmdir(folder)
    (directory / LOGS).mkdir(exist_ok=True)
    _write_marker(directory, Marker(run_id, [name for name in names if name not in ours], None))


def _write_marker(directory: Path, marker: Marker) -> None:
    # In place: the lock is on this very file.
    (directory / MARKER).write_bytes(msgspec.json.encode(marker))


def remove_reports(directory: Path) -> None:
    for name in REPORTS:
        (directory / name).unlink(missing_ok=True)


def withdraw(directory: Path) -> None:
    """After a refusal, an earlier run's verdict must not pass for this one's."""
    with suppress(OSError):
        if (directory / MARKER).exists() and (lock := try_lock(directory / MARKER)) is not None:
            remove_reports(directory)
            os.close(lock)


def belongs_to(directory: Path, run_id: str) -> bool:
    return _read_marker(directory).run == run_id


def own_files(directory: Path) -> list[Path]:
    foreign, files = set(_read_marker(directory).foreign), _files(directory)
    return [directory / file for file, name in zip(files, _storable(files), strict=True) if name not in foreign]


def note_additions(directory: Path) -> None:
    """A kept run goes on. What appeared while it was idle, outside its logs, is the user's."""
    marker = _read_marker(directory)
    known = {*(marker.made or ()), *ALWAYS_OURS}
    if marker.made is not None:
        marker.foreign = [n for n in _storable(_files(directory)) if n not in known and not n.startswith(f"{LOGS}/")]
        marker.made = None
        _write_marker(directory, marker)


def make_uploadable(directory: Path) -> None:
    """One such character in one name fails the upload of the whole artifact."""
    for file in own_files(directory):
        name = re.sub(r'[":<>|*?\r\n]', "_", str(file.relative_to(directory)))
        if not (safe := directory / name).exists():
            os.renames(file, safe)


def seal(directory: Path) -> None:
    marker = _read_marker(directory)
    marker.made = _storable([str(path.relative_to(directory)) for path in own_files(directory)])
    _write_marker(directory, marker)
