"""captured.ndjson, as the harness's own sinks write it: whole lines only."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from harness.evidence.follow import LineSplitter, fragments_file
from harness.evidence.rows import Line
from harness.model.errors import RunError
from harness.model.scenario import Sink
from harness.system.listener import Listener


class CaptureFile:
    """One round's. Once it is `judged`, a sender that is cut off is no finding."""

    def __init__(self, path: Path, on_failure: Callable[[RunError], None]) -> None:
        self.path = path
        self.judged = False
        self.first_row_at: float | None = None
        self._on_failure = on_failure
        self._file = path.open("ab")

    def add(self, lines: Sequence[Line]) -> None:
        try:
            if lines:
                self.first_row_at = self.first_row_at or time.monotonic()
                self._file.write(b"\n".join(lines) + b"\n")
                self._file.flush()
        except OSError as error:
            # Rows that the harness could not keep must never be reported as lost by the system.
            self._on_failure(RunError(f"cannot write {self.path}: {error.strerror}"))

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


class SinkListener(Listener, Protocol):
    """Made with its Capture. For options of its own, its class has `options`: a subclass of Sink."""

    async def set_outage(self, down: bool) -> None: ...
