"""What a Repository stores and offers."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from harness import extensions
from harness.load.project import Project, settings_of
from harness.model.errors import Refused

EXECUTIONS = ("scenario", "run", "testsuite", "test")


class Entry(Struct, frozen=True):
    """An execution, or a resource as it was evaluated. `run` is the execution that it is part of; `body` is JSON."""

    id: str
    kind: str
    name: str
    status: str
    started_at: float
    seconds: float = 0.0
    reason: str = ""
    run: str | None = None
    pid: int | None = None
    body: bytes = b"null"


class Query(NamedTuple):
    kinds: tuple[str, ...] = EXECUTIONS
    name: str | None = None
    status: str | None = None
    since: float | None = None
    run: str | None = None
    limit: int | None = None


class Repository(Protocol):
    """Made with the path of the history file, which it may ignore."""

    def save(self, entries: Sequence[Entry]) -> None:
        """Each replaces any with its id."""

    def list(self, query: Query) -> Sequence[Entry]:
        """Newest first. Bodies may be left out, unless `run` is given."""

    def find(self, key: str) -> Sequence[Entry]:
        """The newest with this name, or else a few whose id starts so."""

    def delete(self, ids: Sequence[str]) -> int:
        """With their parts. Returns how many entries went."""

    def prune(self, *, keep: int | None = None, before: float | None = None) -> int: ...

    def close(self) -> None: ...


class NoRepository:
    def __init__(self, path: Path) -> None:
        pass

    def save(self, entries: Sequence[Entry]) -> None:
        pass

    def list(self, query: Query) -> Sequence[Entry]:
        return []

    def find(self, key: str) -> Sequence[Entry]:
        return []

    def delete(self, ids: Sequence[str]) -> int:
        return 0

    def prune(self, *, keep: int | None = None, before: float | None = None) -> int:
        return 0

    def close(self) -> None:
        pass


def open_repository(project: Project | None) -> Repository:
    settings = settings_of(project)
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "scenario-harness"
    path = (project.results if project else state) / "history.sqlite3"
    if settings.history_file:
        path = (project.root if project else Path.cwd()) / settings.history_file
    repository: Repository = extensions.find("repositories", settings.repository)(path)
    return repository


@contextmanager
def opened(repo_root: str | Path | None) -> Iterator[Repository]:
    """For reading."""
    with closing(open_repository(Project.find(repo_root) if repo_root else Project.nearest())) as repository:
        _close_abandoned(repository)
        yield repository


def find_one(repository: Repository, key: str) -> Entry:
    found = repository.find(key)
    if len(found) != 1:
        several = f"'{key}' starts several ids, such as {', '.join(entry.id for entry in found)}; write more of it"
        raise Refused.because(several if found else f"the history has no '{key}'; `harness history` lists it")
    return found[0]


def _close_abandoned(repository: Repository) -> None:
    """An execution whose process is gone will never end by itself."""
    unfinished = [entry for state in ("scheduled", "running") for entry in repository.list(Query(status=state))]
    gone = [entry.id for entry in unfinished if not _is_alive(entry)]
    # Read again: one may have ended well, and its process with it, since it was listed.
    still = [entry for key in gone for entry in repository.find(key) if entry.status in ("scheduled", "running")]
    if still:
        repository.save([replace(entry, status="error", reason="its process was killed") for entry in still])


def _is_alive(entry: Entry) -> bool:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(entry.pid)
        # One that began later only has the same number. Start times are good to about a second.
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < entry.started_at + 2
    return False


class Trend(Struct, frozen=True):
    """Flaky means that it went from green to red, or back, more than once."""

    kind: str
    name: str
    runs: int
    passed: int
    flaky: bool
    median_seconds: float
    longest_seconds: float


def trends(entries: Sequence[Entry]) -> list[Trend]:
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        if entry.status in ("passed", "failed", "error"):
            groups.setdefault((entry.kind, entry.name), []).append(entry)
    found = []
    for (kind, name), group in sorted(groups.items()):
        green, seconds = [entry.status == "passed" for entry in group], [entry.seconds for entry in group]
        flips = sum(map(bool.__ne__, green, green[1:]))
        found.append(
            Trend(kind, name, len(group), sum(green), flips > 1, sorted(seconds)[len(seconds) // 2], max(seconds))
        )
    return found
