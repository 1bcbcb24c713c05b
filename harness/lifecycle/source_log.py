"""Follows the log that `source:` names, from the start of the workload and through rotations."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from harness.evidence.follow import Follower
from harness.evidence.parser import Origin, make_parser, parse_lines
from harness.families.base import Family
from harness.model.errors import Refused, RunError
from harness.model.scenario import Source
from harness.system.state import new_id

_POLL_SECONDS = 0.05


class SourceLog:
    """Rows go to the file `rows` as they are found, since what is expected is known only later."""

    def __init__(self, family: Family, source: Source, since: float | None, size_before: Callable[[Path], int]) -> None:
        context = family.context
        self.rows = context.files.path / f"source-{new_id()}.ndjson"
        self.path = context.results / source.file if source.file else self.rows.with_suffix(".log")
        self._family = family
        self._source = source
        self._since = since
        source_id = source.source_id or source.service or "app"
        self._parser = make_parser(source.parser, Origin(context.scenario.id, source_id, source.pattern))
        self._followers = [Follower(self.path, size_before(self.path), is_log=True)]
        self._stop_service: Callable[[], None] = lambda: None
        self._task: asyncio.Task[None] | None = None
        self._failure: RunError | None = None
        self.rows.touch()

    @property
    def found(self) -> bool:
        return self._followers[0].found

    async def start(self) -> None:
        if self._source.service:
            self._stop_service = await self._family.follow_log(self._source.service, self.path, self._since)
        self._task = asyncio.create_task(self._keep_reading())

    async def _keep_reading(self) -> None:
        try:
            while True:
                self.read()
                await asyncio.sleep(_POLL_SECONDS)
        except (RunError, Refused, OSError) as error:
            self._failure = RunError(f"the source's log cannot be read: {error}")
            self._family.context.fail(self._failure)

    def read(self) -> None:
        """A renamed file is read on, since its writer may not have let go of it yet."""
        if self._failure:
            raise self._failure
        if self._followers[-1].was_replaced():
            if self._followers[-1].was_truncated():
                self._followers.pop().close()
            self._followers.append(Follower(self.path, is_log=True))
        for follower in self._followers:
            for lines in follower.batches():
                self._add(lines)

    def read_last_line(self) -> None:
        """For when no more will come: it may lack its newline."""
        self._add([tail for follower in self._followers if (tail := follower.splitter.take_tail())])

    def _add(self, lines: list[bytes]) -> None:
        if rows := parse_lines(self._parser, lines):
            with self.rows.open("ab") as file:
                file.write(b"\n".join(rows) + b"\n")

    def stop(self) -> None:
        self._stop_service()
        if self._task:
            self._task.cancel()
        for follower in self._followers:
            follower.close()
