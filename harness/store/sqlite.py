"""History in one SQLite file."""

import fcntl
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import astuple

from harness.model.errors import Refused
from harness.store.history import Entry, Query

VERSION = 1
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE entries (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, name TEXT NOT NULL, status TEXT NOT NULL,
    started_at REAL NOT NULL, seconds REAL NOT NULL, reason TEXT NOT NULL, run TEXT, pid INTEGER, body BLOB NOT NULL
);
CREATE INDEX by_kind ON entries (kind);
CREATE INDEX by_name ON entries (name);
CREATE INDEX by_status ON entries (status);
CREATE INDEX by_run ON entries (run) WHERE run IS NOT NULL;
PRAGMA user_version = {VERSION};
COMMIT;
"""
_COLUMNS = ", ".join(Entry.__struct_fields__)
_BRIEF = _COLUMNS.removesuffix(", body")


class SqliteRepository:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite does not wait for a lock while it changes the journal mode, so first comers take turns here.
        with self._explaining(), path.with_suffix(".lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            self._database = sqlite3.connect(path, timeout=20)
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise Refused.at(path, f"has format version {version}, from a later harness; upgrade this one")
            if version == 0:
                self._database.executescript(_SCHEMA)
            self._database.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise Refused.at(self._path, f"cannot be used for history: {error}; move it away to start anew") from None

    def _select(self, columns: str, where: str, values: Sequence[Any], limit: int | None) -> list[Entry]:
        with self._explaining():
            sql = f"SELECT {columns} FROM entries WHERE {where} ORDER BY number DESC LIMIT ?"
            return [Entry(*row) for row in self._database.execute(sql, [*values, limit or -1])]

    def save(self, entries: Sequence[Entry]) -> None:
        with self._explaining(), self._database:
            marks = ", ".join("?" * len(Entry.__struct_fields__))
            self._database.executemany(
                f"INSERT OR REPLACE INTO entries ({_COLUMNS}) VALUES ({marks})", map(astuple, entries)
            )

    def list(self, query: Query) -> Sequence[Entry]:
        conditions = {
            "name = ?": query.name,
            "status = ?": query.status,
            "run = ?": query.run,
            "started_at >= ?": query.since,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        columns = _COLUMNS if query.run else _BRIEF
        # Kind by kind, each is a walk down one index. The plus keeps SQLite off this one where another is narrower.
        kind = "+kind = ?" if query.name or query.status or query.run else "kind = ?"
        where = " AND ".join([kind, *given])
        found = [e for one in query.kinds for e in self._select(columns, where, [one, *given.values()], query.limit)]
        return sorted(found, key=lambda entry: -entry.started_at)[: query.limit]

    def find(self, key: str) -> Sequence[Entry]:
        executed = self._select(_COLUMNS, "name = ? AND +status != ''", [key], 1)
        return (
            executed
            or self._select(_COLUMNS, "name = ?", [key], 1)
            or self._select(_COLUMNS, "id >= ? AND id < ?", [key, f"{key}~"], 5)
        )

    def delete(self, ids: Sequence[str]) -> int:
        with self._explaining(), self._database:
            return self._database.executemany(
                "DELETE FROM entries WHERE id = ? OR run = ?", zip(ids, ids, strict=True)
            ).rowcount

    def prune(self, *, keep: int | None = None, before: float | None = None) -> int:
        """A run goes whole. Its own entry is written after those of its parts."""
        doomed: list[str] = []
        with self._explaining():
            span = self._database.execute(
                "SELECT (SELECT max(number) FROM entries) - (SELECT min(number) FROM entries)"
            ).fetchone()[0]
            if keep is not None and (span or 0) >= keep:
                sql = "SELECT coalesce(run, id) FROM entries ORDER BY number DESC LIMIT -1 OFFSET ?"
                doomed += [row[0] for row in self._database.execute(sql, [keep])]
            if before is not None:
                sql = "SELECT coalesce(run, id) FROM entries WHERE started_at < ?"
                doomed += [row[0] for row in self._database.execute(sql, [before])]
            if not doomed:
                return 0
            removed = self.delete(sorted(set(doomed)))
            self._database.execute("PRAGMA incremental_vacuum").fetchall()
        return removed

    def close(self) -> None:
        self._database.close()
