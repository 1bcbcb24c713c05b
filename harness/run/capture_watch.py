"""Feeds a growing capture to the oracle, and says which part of the file was judged."""

import asyncio
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from harness.evidence.follow import Follower
from harness.evidence.rows import decode_lines
from harness.oracle.judge import Oracle


class Frozen(NamedTuple):
    path: Path
    start: int
    end: int

    def store(self, judged: Path, late: Path) -> None:
        """Leaves exactly the judged bytes in `judged`, once nothing writes to the capture any more."""
        size = self.path.stat().st_size
        if size < self.end or (self.path == judged and (self.start, self.end) == (0, size)):
            return
        partial = judged.with_name(f"{judged.name}.partial")
        with self.path.open("rb") as capture, partial.open("wb") as kept:
            capture.seek(self.start)
            shutil.copyfileobj(capture, kept)
            kept.truncate(self.end - self.start)
            if size > self.end:
                capture.seek(self.end)
                with late.open("wb") as rest:
                    shutil.copyfileobj(capture, rest)
        partial.replace(judged)


class CaptureWatch:
    def __init__(self, oracle: Oracle, path: Path, start: int, actual_rows: Path) -> None:
        self._oracle = oracle
        self._path = path
        self._actual_rows = actual_rows
        self._begin(start)

    def _begin(self, start: int) -> None:
        self._oracle.start_capture(self._actual_rows)
        self._start = start
        self._follower = Follower(self._path, start)
        self._grew_at = time.monotonic()
        # A last line without its newline, which was taken because it is a whole row.
        self._taken = b""

    @property
    def found(self) -> bool:
        return self._follower.found

    async def read(self) -> None:
        if self._follower.was_replaced():
            self._begin_again(0)
        while not await self._read_on():
            self._begin_again(self._start)

    def _begin_again(self, start: int) -> None:
        self.close()
        self._begin(start)

    async def _read_on(self) -> bool:
        """False if a line that was taken early turned out to go on."""
        follower, before = self._follower, self._follower.offset
        for lines in follower.batches():
            if self._taken:
                if lines[0].strip() != self._taken:
                    return False
                lines, self._taken = lines[1:], b""
            self._oracle.sink.feed(lines)
            await asyncio.sleep(0)
        if follower.offset == before:
            return True
        self._grew_at, tail = time.monotonic(), follower.splitter.tail.strip()
        if self._taken:
            return tail == self._taken
        if tail and decode_lines([tail], 1)[0]:
            self._taken = tail
            self._oracle.sink.feed([tail])
        return True

    def freeze(self, quiet: float) -> Frozen:
        """A part of a line that is still being written is left out. One that has lain for `quiet` is malformed."""
        follower = self._follower
        if self._taken:
            return Frozen(self._path, self._start, follower.offset)
        if follower.splitter.tail and time.monotonic() - self._grew_at >= quiet:
            self._oracle.sink.feed([follower.splitter.tail])
            return Frozen(self._path, self._start, follower.offset)
        return Frozen(self._path, self._start, follower.line_end)

    def close(self) -> None:
        self._follower.close()
