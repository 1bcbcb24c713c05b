"""Progress by phase: a live line for each run on a terminal, and plain lines elsewhere."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.cli.output import COLOURS, say
from harness.model.base import format_duration
from harness.model.progress import Progress


class Lines:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    def observe(self, label: str, event: Progress) -> None:
        with self._lock:
            if event.kind == "note":
                say(f"{label}: {event.name}", err=True)
            elif event.kind == "phase" and event.state != "running":
                say(f"{label}: {event.name} {event.state} ({format_duration(event.seconds)})", err=True)

    @contextmanager
    def ending(self, label: str) -> Iterator[None]:
        """For printing a run's verdict undisturbed."""
        with self._lock:
            yield

    def close(self) -> None:
        pass


class Live(Lines):
    def __init__(self) -> None:
        super().__init__()
        self._runs: dict[str, dict[str, Progress]] = {}
        self._live: Any = None

    def _line(self, label: str) -> Any:
        from rich.text import Text

        line = Text(label, style="bold")
        for event in self._runs[label].values():
            if event.state == "running":
                line.append(f"  {event.name}", style="not bold cyan")
            else:
                line.append(
                    f"  {event.name} {format_duration(event.seconds)}", style=f"not bold {COLOURS[event.state]}"
                )
        return line

    def _draw(self) -> None:
        # Imported only now, so that it loads while the run's owner is already at work.
        from rich.console import Console, Group
        from rich.live import Live as Display
        from rich.spinner import Spinner

        spinners = Group(*(Spinner("dots", self._line(label)) for label in self._runs))
        if self._live is None:
            self._live = Display(
                console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start()
        self._live.update(spinners, refresh=True)

    def observe(self, label: str, event: Progress) -> None:
        if event.kind in ("phase", "note") or (event.kind == "test" and event.state == "running"):
            with self._lock:
                events = self._runs.setdefault(label, {})
                events.pop("", None)
                events[event.name if event.kind == "phase" else ""] = event
                self._draw()

    @contextmanager
    def ending(self, label: str) -> Iterator[None]:
        with self._lock:
            if label in self._runs:
                console = self._live.console
                self.close()
                console.print(self._line(label))
                del self._runs[label]
            self.close()
            yield
            if self._runs:
                self._draw()

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None


def display() -> Lines:
    return Live() if sys.stderr.isatty() else Lines()
