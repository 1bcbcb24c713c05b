"""Claiming a results directory, and clearing from it only what a run put there."""

import glob
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from harness.model.errors import Refused
from harness.store.layout import ALWAYS_OURS, LIVE_LOGS, LOGS, MARKER, REPORTS, RESULT
from harness.store.results import read_result
from harness.system.locks import try_lock
from harness.system.state import RunFiles


class Marker(msgspec.Struct):
    """`foreign` was there when the run began. `made` is listed when it ends; what appears later is the user's.

    A directory is `superseded` once a later run of its scenario has put its result elsewhere.
    """

    run: str = ""
    foreign: list[str] = []
    made: list[str] | None = []
    scenario: str = ""
    superseded: bool = False


def read_marker(directory: Path) -> Marker:
    try:
        return msgspec.json.decode((directory / MARKER).read_bytes(), type=Marker)
    except (msgspec.DecodeError, OSError):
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


def claim(wanted: Path, run_id: str, scenario: str) -> tuple[Path, int]:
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
            _clear(directory, run_id, scenario)
        except OSError:
            os.close(lock)
            raise
        return directory, lock
    except OSError as error:
        remedy = "fix that, or set E2E_RESULTS_DIR to another directory"
        raise Refused.at(error.filename or wanted, f"cannot be used for results: {error.strerror}; {remedy}") from None


def _clear(directory: Path, run_id: str, scenario: str) -> None:
    marker, files = read_marker(directory), _files(directory)
    names = _storable(files)
    ours = {*(set(names) - set(marker.foreign) if marker.made is None else marker.made), *ALWAYS_OURS}
    for file, name in zip(files, names, strict=True):
        if name in ours:
            (directory / file).unlink()
    _remove_empty_folders(directory)
    _write_marker(directory, Marker(run_id, [name for name in names if name not in ours], None, scenario))


def _write_marker(directory: Path, marker: Marker) -> None:
    # In place: the lock is on this very file.
    (directory / MARKER).write_bytes(msgspec.json.encode(marker))


def clear_evidence(directory: Path) -> None:
    """Of an attempt that is given up. The harness's own logs go on."""
    for path in own_files(directory):
        if directory / LIVE_LOGS not in path.parents:
            path.unlink()
    _remove_empty_folders(directory)


def _remove_empty_folders(directory: Path) -> None:
    for folder, _, _ in list(os.walk(directory, topdown=False))[:-1]:
        with suppress(OSError):
            os.rmdir(folder)
    for name in (LOGS, LIVE_LOGS):
        (directory / name).mkdir(exist_ok=True)


def remove_reports(directory: Path) -> None:
    for name in REPORTS:
        (directory / name).unlink(missing_ok=True)


def withdraw(base: Path, scenarios: Collection[str]) -> None:
    """Their older verdicts in `base`, or just below it, must not pass for those of the command that is starting.

    The place where one is looked for first stays a run's without a result. Any other is no longer counted.
    """
    below = (path for path in (base.iterdir() if base.is_dir() else ()) if path.name.partition(".")[0] in scenarios)
    numbered = (path for path in base.parent.glob(f"{glob.escape(base.name)}.*") if path.suffix[1:].isdigit())
    for directory in (path for path in (base, *numbered, *below) if (path / MARKER).is_file()):
        marker = read_marker(directory)
        with suppress(OSError, Refused):
            if (marker.scenario or read_result(directory / RESULT).scenario) not in scenarios:
                continue
            if (lock := try_lock(directory / MARKER)) is not None:
                remove_reports(directory)
                marker.superseded = directory.name not in scenarios
                _write_marker(directory, marker)
                os.close(lock)
            elif RunFiles.of(marker.run).kept:
                remove_reports(directory)


def belongs_to(directory: Path, run_id: str) -> bool:
    return read_marker(directory).run == run_id


def own_files(directory: Path) -> list[Path]:
    foreign, files = set(read_marker(directory).foreign), _files(directory)
    return [directory / file for file, name in zip(files, _storable(files), strict=True) if name not in foreign]


def note_additions(directory: Path) -> None:
    """A kept run goes on. What appeared while it was idle, outside its logs, is the user's."""
    marker = read_marker(directory)
    known = {*(marker.made or ()), *ALWAYS_OURS}
    if marker.made is not None:
        marker.foreign = [
            n for n in _storable(_files(directory)) if n not in known and Path(n).parts[0] not in (LOGS, LIVE_LOGS)
        ]
        marker.made = None
        _write_marker(directory, marker)


def gather_logs(directory: Path) -> None:
    """Once no service runs. One of ours gives way to a service's file of the same name."""
    for name in _files(live := directory / LIVE_LOGS):
        target = directory / LOGS / name
        os.renames(live / name, target.with_name(f"harness-{target.name}") if os.path.lexists(target) else target)
    shutil.rmtree(live, ignore_errors=True)


def make_uploadable(directory: Path) -> None:
    """One such character in one name fails the upload of the whole artifact."""
    for file in own_files(directory):
        name = re.sub(r'[":<>|*?\r\n]', "_", str(file.relative_to(directory)))
        if not (safe := directory / name).exists():
            os.renames(file, safe)


def seal(directory: Path) -> None:
    marker = read_marker(directory)
    marker.made = _storable([str(path.relative_to(directory)) for path in own_files(directory)])
    _write_marker(directory, marker)
