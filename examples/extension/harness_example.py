"""One of each thing that can be added from outside the harness."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.declarative.runner import StepRunner
from harness.declarative.trial import Trial
from harness.evidence.parser import Origin, Parser
from harness.matching.compare import WHOLE
from harness.model.base import Address, Model
from harness.model.resources import Service
from harness.model.scenario import Sink
from harness.model.wire import Matcher
from harness.model.workload import EmitTarget, FaultAction, Send, WorkloadStep
from harness.protocols.driver import Check, Driver, Undelivered
from harness.protocols.fixtures import Condition, FixtureTable
from harness.sinks.capture import Capture
from harness.store.history import Entry, NoRepository, Query
from harness.system.listener import Listener, SocketListener
from harness.workload.events import Events
from harness.workload.run import WorkloadRun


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


class UnhurriedRunner(StepRunner):
    """Gives each request ten times its Test's time limit, as under a debugger."""

    async def run(self, trial: Trial) -> None:
        spec = replace(trial.test.spec, timeout=10 * trial.test.spec.timeout)
        trial.test = replace(trial.test, spec=spec)
        await super().run(trial)


class BlamelessProvider:
    """A mock's fixtures answer at once and without their faults, to try the happy path alone."""

    def boundary(self, service: Service, driver: Driver) -> Listener:
        fixtures = tuple(replace(fixture, delay=0.0, fault=None) for fixture in service.fixtures if fixture.then)
        return driver.boundary(replace(service, fixtures=fixtures))


class Touch(WorkloadStep, frozen=True):
    """A step: `touch: PATH`, with an optional `text`."""

    touch: str
    text: str = ""

    async def run(self, workload: WorkloadRun) -> None:
        (workload.context.results / self.touch).write_text(self.text)


class Csv(EmitTarget, frozen=True):
    """A target: `to: {csv: "host:port", columns: [...]}`."""

    csv: str
    columns: tuple[str, ...]

    @asynccontextmanager
    async def open(self, workload: WorkloadRun, notes: list[str]) -> AsyncIterator[Send]:
        _, writer = await asyncio.open_connection(*await workload.context.addresses.resolve(Address.parse(self.csv)))

        async def send(events: Events) -> None:
            writer.writelines(",".join(str(row[name]) for name in self.columns).encode() + b"\n" for row in events.rows)
            await writer.drain()

        with closing(writer):
            yield send


class Hide(FaultAction, frozen=True):
    """A fault: `hide: PATH` takes a file of the results directory away for a while."""

    hide: str

    @asynccontextmanager
    async def applied(self, workload: WorkloadRun) -> AsyncIterator[None]:
        path = workload.context.results / self.hide
        hidden = path.rename(path.with_suffix(".hidden"))
        yield
        hidden.rename(path)


class CsvOptions(Sink, frozen=True):
    columns: tuple[str, ...]


class CsvSink(SocketListener):
    """A sink with an option of its own."""

    options = CsvOptions

    def __init__(self, capture: Capture) -> None:
        async def read(reader: asyncio.StreamReader, _: asyncio.StreamWriter) -> None:
            async for line in reader:
                row = dict(zip(capture.sink.columns, line.decode().strip().split(","), strict=False))
                capture.add([msgspec.json.encode(row)])

        super().__init__(lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), read))

    async def set_outage(self, down: bool) -> None:
        await (self.stop() if down else self.start(self.bound))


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
