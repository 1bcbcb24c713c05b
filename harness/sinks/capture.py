"""captured.ndjson, as the harness's own sinks write it: whole lines only."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from harness.evidence.follow import LineSplitter, fragments_file
from harness.evidence.rows import Line
from harness.model.errors import RunError
from harness.model.scenario import Sink
from harness.system.listener import Listener


def require_within_limit(size: int, limit_mib: int) -> None:
    if size > limit_mib << 20:
        remedy = "look for a sender that repeats itself without end, or raise capture_limit in harness.yaml"
        raise RunError(f"the capture is larger than the limit of {limit_mib} MiB; {remedy}")


class CaptureFile:
    """One round's. Once it is `judged`, a sender that is cut off is no finding."""

    def __init__(self, path: Path, limit_mib: int, on_failure: Callable[[RunError], None]) -> None:
        self.path = path
        self.judged = False
        self.first_row_at: float | None = None
        self.fail = on_failure
        self._limit_mib = limit_mib
        self._file = path.open("ab")

    def add(self, lines: Sequence[Line]) -> None:
        try:
            if lines:
                require_within_limit(self._file.tell(), self._limit_mib)
                self.first_row_at = self.first_row_at or time.monotonic()
                self._file.write(b"\n".join(lines) + b"\n")
                self._file.flush()
        except OSError as error:
            # Rows that the harness could not keep must never be reported as lost by the system.
            self.fail(RunError(f"cannot write {self.path}: {error.strerror}"))
        except RunError as error:
            self.fail(error)

    def add_fragment(self, fragment: bytes) -> None:
        if not self.judged:
            with fragments_file(self.path).open("ab") as file:
                file.write(fragment[:1000].replace(b"\n", b" ") + b"\n")

    def reopen(self) -> None:
        """After the file has been replaced."""
        self._file.close()
        self._file = self.path.open("ab")

    def close(self) -> None:
        self._file.close()


class Capture:
    """Where one sink puts its rows, whichever round it is. `sink` is its entry in scenario.yaml, with its options.

    `open_streams` belong to connections that are still open, and may hold the start of a row.
    """

    def __init__(self, sink: Sink, present_file: Callable[[], CaptureFile]) -> None:
        self.sink = sink
        self.open_streams: set[LineSplitter] = set()
        self._present_file = present_file

    def add(self, lines: Sequence[Line]) -> None:
        self._present_file().add(lines)

    def add_fragment(self, fragment: bytes) -> None:
        self._present_file().add_fragment(fragment)

    def fail(self, why: str) -> None:
        """For what a sender may rightly send, and the harness cannot take. It ends the run as an error."""
        self._present_file().fail(RunError(f"the sink {self.sink.name} cannot take what it was sent: {why}"))

    def take_open_rows(self) -> None:
        """Before the verdict. A whole row that only lacks its newline has arrived all the same."""
        for stream in self.open_streams:
            with suppress(ValueError, RecursionError):
                if isinstance(json.JSONDecoder().raw_decode(stream.tail.strip().decode(errors="replace"))[0], dict):
                    self.add([stream.take_tail()])


class SinkListener(Listener, Protocol):
    """Made with its Capture. For options of its own, its class has `options`: a subclass of Sink."""

    async def set_outage(self, down: bool) -> None: ...
