"""Each run's private directory: its socket, its resolved Compose model, and what to remove if it dies."""

import os
import shutil
import stat
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.matching.json import encode
from harness.model.errors import Refused
from harness.model.result import Result
from harness.system.locks import is_locked, try_lock

# In the environment of each process that a run starts.
RUN_MARK = "E2E_RUN_ID"
PHASE_MARK = "E2E_PHASE"
_LONGEST_SOCKET_PATH = 103


def new_id() -> str:
    return os.urandom(6).hex()


def folder_in_home() -> Path:
    return Path.home() / ".scenario-harness"


def _default_state_directory() -> Path:
    """Containers mount files from it, and Colima shares only the home directory. A socket's path must fit as well."""
    if sys.platform == "darwin":
        socket = RunFiles(folder_in_home() / f"run-{new_id()}").socket
        if len(bytes(socket)) <= _LONGEST_SOCKET_PATH:
            return folder_in_home()
    return Path(f"/tmp/harness-{os.getuid()}")


def state_directory() -> Path:
    path = Path(os.environ.get("HARNESS_STATE_DIR") or _default_state_directory()).absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = path.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o022 or not stat.S_ISDIR(found.st_mode):
        raise Refused.at(path, "must be a directory that only you can write; set HARNESS_STATE_DIR to one")
    return path


class Record(msgspec.Struct, frozen=True):
    """Only what the run itself made is ever named here, since all of it gets removed."""

    id: str
    scenario: str
    repo_root: str
    results: str
    started_at: float
    secret_values: tuple[str, ...]
    mask_key: str
    caller: str = ""
    project: str | None = None
    engine_variables: dict[str, str] = {}
    merged_directory: str | None = None
    undo: tuple[tuple[str, ...], ...] = ()
    kept: bool = False
    leaving: bool = False


@dataclass(frozen=True)
class RunFiles:
    path: Path

    @classmethod
    def create(cls, record: Record) -> tuple["RunFiles", int]:
        """Also returns the descriptor whose holder counts as the run being alive."""
        # Under another name at first, or `harness clean` could take it for dead.
        files = cls(state_directory() / f"new-{record.id}")
        files.path.mkdir(mode=0o700)
        alive = try_lock(files.path / "alive")
        assert alive is not None
        files.save(record)
        return cls(files.path.rename(files.path.with_name(f"run-{record.id}"))), alive

    @classmethod
    def of(cls, run_id: str) -> "RunFiles":
        return cls(state_directory() / f"run-{run_id}")

    @classmethod
    def all(cls) -> list["RunFiles"]:
        return [cls(path) for path in sorted(state_directory().glob("run-*"))]

    @property
    def socket(self) -> Path:
        return self.path / "control"

    @property
    def verdict(self) -> Path:
        return self.path / "result.json"

    @property
    def alive(self) -> bool:
        return is_locked(self.path / "alive")

    def record(self) -> Record | None:
        """None once the run has been removed."""
        try:
            return msgspec.json.decode((self.path / "record.json").read_bytes(), type=Record)
        except FileNotFoundError:
            return None

    @property
    def kept(self) -> bool:
        return bool((record := self.record()) and record.kept and self.alive)

    def save(self, record: Record) -> None:
        write_whole(self.path / "record.json", msgspec.json.encode(record))

    def save_verdict(self, result: Result) -> None:
        """So that it outlives a death during teardown."""
        write_whole(self.verdict, encode(result))

    def forget(self) -> None:
        (self.path / "record.json").unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)

    def amend(self, **changes: Any) -> None:
        if record := self.record():
            self.save(replace(record, **changes))


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
