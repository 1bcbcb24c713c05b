"""A log forwarder as a family of its own, and a clock that skips every wait, so that a whole run takes milliseconds."""

import asyncio
import json
import selectors
from contextlib import asynccontextmanager
from dataclasses import dataclass

from harness.families.base import Family


class SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 1000.0
        loop = self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += timeout
                return []

        super().__init__(Selector())

    def time(self):
        return self.now

    def run_in_executor(self, executor, function, *arguments):
        return self.create_task(self._call(function, *arguments))

    async def _call(self, function, *arguments):
        return function(*arguments)


@dataclass(frozen=True)
class Behaviour:
    """It always keeps order. `rewinds`: it sends its last batch again after a restart, as at-least-once allows."""

    start_up: float
    poll: float
    batch: int
    delay: float
    rewinds: bool
    says_goodbye: bool
    bug: str | None


class ModelForwarder(Family):
    behaviour: Behaviour

    async def up(self):
        self.position = self.last_batch = 0
        self.held = []
        self.capture = self.context.results / "captured.ndjson"
        self.capture.touch()
        self.task = asyncio.create_task(self.forward())

    def send(self, lines):
        with self.capture.open("a") as file:
            file.writelines(lines)

    def lines(self):
        log = self.context.results / "app.log"
        return log.read_text().splitlines(keepends=True) if log.exists() else []

    def passes(self, line):
        row, bug = json.loads(line), self.behaviour.bug
        if row["level"] == "DEBUG":
            self.held.append(line)
            return bug == "no filter"
        return not (bug == "drops one" and row["seq"] == 1)

    async def forward(self):
        behaviour = self.behaviour
        await asyncio.sleep(behaviour.start_up)
        while True:
            if batch := self.lines()[self.position : self.position + behaviour.batch]:
                await asyncio.sleep(behaviour.delay)
                earlier = self.lines()[: self.position] if behaviour.bug == "resends its log" else []
                self.send(filter(self.passes, earlier + batch))
                self.last_batch, self.position = self.position, self.position + len(batch)
            await asyncio.sleep(behaviour.poll)

    @asynccontextmanager
    async def fault(self, kind, service, *, undo):
        self.task.cancel()
        yield
        if self.behaviour.bug == "forgets its position":
            self.position = 0
        elif self.behaviour.rewinds:
            self.position = self.last_batch
        self.task = asyncio.create_task(self.forward())

    async def stop(self, since):
        self.task.cancel()
        # Markers that were still on their way.
        self.send(filter(self.passes, self.lines()[self.position :]))
        if self.behaviour.bug == "repeats at shutdown":
            self.send(filter(self.passes, self.lines()[:1]))
        if self.behaviour.bug == "leaks at shutdown":
            self.send(self.held)
        if self.behaviour.says_goodbye:
            self.send(['{"message": "goodbye"}\n', "not JSON\n", '{"event_id": "s:1", "cut'])
        return True

    async def down(self):
        self.task.cancel()
