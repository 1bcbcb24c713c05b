"""The time that counts against a run's limits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness.model.progress import Observer, Progress


class Clock:
    """Stands still while the run waits for its turn."""

    def __init__(self, observe: Observer) -> None:
        self._observe = observe
        self._waited = 0.0
        self._stopped_at: float | None = None

    def now(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._waited

    @contextmanager
    def waiting(self, why: str) -> Iterator[None]:
        self._observe(Progress("note", why))
        self._stopped_at = began = time.monotonic()
        try:
            yield
        finally:
            self._waited += time.monotonic() - began
            self._stopped_at = None
