"""captured.ndjson, as the harness's own sinks write it: whole lines only."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from harness.evidence.follow import LineSplitter, fragments_file
from harness.evidence.rows import Line
from harness.model.errors import RunError
from harness.system.listener import Listener


class Capture:
    """`open_streams` belong to connections that are still open, and may hold the start of a row."""

    def __init__(self, path: Path, on_failure: Callable[[RunError], None]) -> None:
        self.path = path
        self.open_streams: set[LineSplitter] = set()
        self.frozen = False
        self._on_failure = on_failure
        self._file = path.open("ab")

    def add(self, lines: Sequence[Line]) -> None:
        try:
            if lines:
                self._file.write(b"\n".join(lines) + b"\n")
                self._file.flush()
        except OSError as error:
            # Rows that the harness could not keep must never be reported as lost by the system.
            self._on_failure(RunError(f"cannot write {self.path}: {error.strerror}"))

    def add_fragment(self, fragment: bytes) -> None:
        if not self.frozen:
            with fragments_file(self.path).open("ab") as file:
                file.write(fragment[:1000].replace(b"\n", b" ") + b"\n")

    def clear(self) -> None:
        self._file.truncate(0)
        fragments_file(self.path).unlink(missing_ok=True)
        self.frozen = False


class SinkListener(Listener, Protocol):
    """Made with the run's Capture."""

    async def set_outage(self, down: bool) -> None: ...
