"""A repository, a scheduler, an evidence parser and a protocol, added from outside the harness."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from harness.declarative.trial import Trial
from harness.evidence.parser import Origin, Parser
from harness.matching.compare import WHOLE
from harness.model.base import Address, Model
from harness.model.resources import Service
from harness.model.wire import Matcher
from harness.protocols.driver import Check, Driver, Undelivered
from harness.protocols.fixtures import Condition, FixtureTable
from harness.store.history import Entry, NoRepository, Query
from harness.system.listener import Listener, SocketListener


class FolderRepository(NoRepository):
    """A JSON file for each entry. It never prunes."""

    def __init__(self, path: Path) -> None:
        self._folder = path.with_suffix("")
        self._folder.mkdir(parents=True, exist_ok=True)

    def save(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            (self._folder / entry.id).write_bytes(msgspec.json.encode(entry))

    def _all(self) -> Sequence[Entry]:
        entries = (msgspec.json.decode(file.read_bytes(), type=Entry) for file in self._folder.iterdir())
        return sorted(entries, key=lambda entry: -entry.started_at)

    def list(self, query: Query) -> Sequence[Entry]:
        return [
            entry
            for entry in self._all()
            if entry.kind in query.kinds
            and entry.started_at >= (query.since or 0)
            and all(getattr(query, key) in (None, getattr(entry, key)) for key in ("name", "status", "run"))
        ][: query.limit]

    def find(self, key: str) -> Sequence[Entry]:
        return [e for e in self._all() if e.name == key][:1] or [e for e in self._all() if e.id.startswith(key)]


class BackwardsScheduler:
    """Shows up Tests that depend on the ones before them."""

    async def run(self, trials: Sequence[Trial], execute: Callable[[Trial], Awaitable[None]], jobs: int) -> None:
        for trial in reversed(trials):
            await execute(trial)


def logfmt(origin: Origin) -> Parser:
    def parse(line: bytes) -> Iterator[dict[str, Any]]:
        fields = dict(word.split("=", 1) for word in shlex.split(line.decode()) if "=" in word)
        if fields.get("event_id", "").startswith(f"{origin.scenario}:"):
            yield origin.row(fields)

    return parse


class Line(Model, frozen=True):
    text: str | Matcher


class LineRequest(Model, frozen=True):
    address: str
    text: str


@dataclass
class SeenLine:
    summary: str

    @property
    def payload(self) -> str:
        return self.summary

    def describe(self) -> dict[str, Any]:
        return {"text": self.summary}


def _check(line: Line) -> Check:
    return lambda seen: WHOLE.differences(line.text, seen.summary, "text")


class LineDriver(Driver):
    """One line of text over TCP, and one back."""

    shapes = {"request": LineRequest, "expect": Line, "call": Line, "when": Line, "then": Line}

    def boundary(self, service: Service) -> Listener:
        journal = self.surroundings.journal
        table = FixtureTable(
            service,
            [Condition(None, False, str(f.when.part.text), _check(f.when.part)) for f in service.fixtures],
            journal,
        )

        async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            seen = SeenLine((await reader.readline()).decode().rstrip())
            index = table.choose(journal.record(service.id, "line", seen, None, None), None)
            if index is not None and (then := service.fixtures[index].then):
                writer.write(f"{then.part.text}\n".encode())
            writer.close()

        return SocketListener(lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), answer))

    async def send(self, request: LineRequest, expect: Line, tags: dict[str, str]) -> SeenLine:
        try:
            address = await self.surroundings.addresses.resolve(Address.parse(request.address))
            reader, writer = await asyncio.open_connection(*address)
        except OSError as error:
            raise Undelivered(f"cannot connect to {request.address}: {error}") from None
        writer.write(f"{request.text}\n".encode())
        reply = await reader.readline()
        writer.close()
        return SeenLine(reply.decode().rstrip())

    def response_check(self, request: LineRequest, expect: Line) -> Check:
        return _check(expect)

    def call_check(self, service: Service, pattern: Line) -> Check:
        return _check(pattern)
