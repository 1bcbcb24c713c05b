"""Feeds a growing capture, and the source's rows, to the oracle."""

import asyncio
import time
from pathlib import Path

from harness.evidence.follow import Follower
from harness.evidence.rows import RowsWriter, decode_lines
from harness.lifecycle.frozen import Frozen
from harness.lifecycle.sieve import Sieve, Skipped
from harness.lifecycle.source_log import SourceLog
from harness.model.errors import RunError
from harness.oracle.comparison import Comparison
from harness.oracle.judge import Oracle


def _without(lines: list[bytes], skipped: Skipped) -> list[bytes]:
    return [line for place, line in enumerate(lines) if place not in skipped] if skipped else lines


class CaptureWatch:
    def __init__(self, oracle: Oracle, path: Path, start: int, actual_rows: Path | None, sieve: Sieve) -> None:
        self._oracle = oracle
        self._path = path
        self._actual_rows = actual_rows
        self._sieve = sieve
        self._begin(start)

    def _begin(self, start: int) -> None:
        self._oracle.start_capture(self._actual_rows)
        self._start = start
        self._follower = Follower(self._path, start)
        self._grew_at = time.monotonic()
        self._lines = 0
        self._skipped: Skipped = {}
        # A last line without its newline, which was taken because it is a whole row.
        self._taken = b""

    def _feed(self, lines: list[bytes]) -> None:
        skipped = self._sieve.skipped(lines)
        self._skipped.update((self._lines + place, why) for place, why in skipped.items())
        self._lines += len(lines)
        self._oracle.sink.feed(_without(lines, skipped))

    @property
    def found(self) -> bool:
        return self._follower.found

    @property
    def size(self) -> int:
        return self._follower.offset - self._start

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
            self._feed(lines)
            await asyncio.sleep(0)
        if follower.offset == before:
            return True
        self._grew_at, tail = time.monotonic(), follower.splitter.tail.strip()
        if self._taken:
            return tail == self._taken
        if tail and decode_lines([tail], 1)[0]:
            self._taken = tail
            self._feed([tail])
        return True

    def freeze(self, window: float) -> Frozen:
        """A part of a line that is still being written is left out. One that has lain for a window is malformed."""
        follower, has_open_line = self._follower, bool(self._taken)
        if not has_open_line and follower.splitter.tail and time.monotonic() - self._grew_at >= window:
            self._feed([follower.splitter.tail])
            has_open_line = True
        end = follower.offset if has_open_line else follower.line_end
        return Frozen(self._path, self._start, end, self._lines - has_open_line, self._skipped)

    def close(self) -> None:
        self._follower.close()


class SourceWatch:
    def __init__(self, log: SourceLog, comparison: Comparison, rows_file: Path, sieve: Sieve) -> None:
        self.comparison = comparison
        self.sieve = sieve
        self._log = log
        self._follower = Follower(log.rows)
        self._writer = RowsWriter(rows_file)

    def read(self) -> None:
        self._log.read()
        for lines in self._follower.batches():
            self.comparison.feed(judged := _without(lines, self.sieve.skipped(lines)))
            self._writer.write(judged)

    def finish(self, waited: str) -> None:
        if not self._log.found:
            raise RunError(f"after {waited} there is no source log {self._log.path}; check `source` in scenario.yaml")
        self._log.read_last_line()
        self.read()
        self._writer.close()

    def close(self) -> None:
        self._follower.close()
        self._writer.discard()
