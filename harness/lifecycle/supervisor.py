"""Ends a phase early: at its time limit, on a signal, or when something beside it fails."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from harness.lifecycle.troubles import Interrupted
from harness.model.base import format_duration
from harness.model.errors import RunError
from harness.model.progress import Observer, Progress
from harness.model.scenario import MAIN_PHASES
from harness.system.processes import Processes

# Actions kills a cancelled step after 10 s, and removing the stack needs a part of that.
_WHEN_INTERRUPTED = {"collect": 1.5, "down": 2.5}


class Limit(NamedTuple):
    deadline: float
    seconds: float


class Supervisor:
    """Its clock stands still while the run waits for a turn."""

    def __init__(self, processes: Processes, observe: Observer) -> None:
        self.phase = ""
        self.signal: int | None = None
        self.has_cut_short = False
        self._processes = processes
        self._observe = observe
        self._alarm: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._waited = 0.0
        self._stopped_at: float | None = None

    def _now(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._waited

    def limit(self, seconds: float) -> Limit:
        return Limit(self._now() + seconds, seconds)

    def may_go_on(self, limit: Limit) -> bool:
        return not self.signal and self._now() < limit.deadline

    @contextmanager
    def waiting(self, why: str) -> Iterator[None]:
        self._observe(Progress("note", why))
        self._stopped_at = began = time.monotonic()
        try:
            yield
        finally:
            self._waited += time.monotonic() - began
            self._stopped_at = None

    def fail(self, error: RunError) -> None:
        if self.phase in MAIN_PHASES and not self._alarm.done():
            self._alarm.set_result(error)

    def interrupt(self, number: int) -> None:
        self.signal = self.signal or number
        if not self._alarm.done():
            self._alarm.set_result(Interrupted(number))

    def adopt_current_task(self) -> None:
        """A script's call back ends with its phase."""
        self._tasks.update(filter(None, [asyncio.current_task()]))

    async def watch(
        self, phase: str, work: Coroutine[Any, Any, None], limit: Limit, explain: Callable[[], tuple[str, str]]
    ) -> BaseException | None:
        """Returns what ended it early. At a time limit, `explain` gives what was awaited, and the last output."""
        self.phase = self._processes.phase = phase
        self._alarm = alarm = asyncio.get_running_loop().create_future()
        self._tasks.add(task := asyncio.create_task(work))
        if self.signal:
            self.interrupt(self.signal)
        while not (task.done() or alarm.done()) and (left := limit.deadline - self._now()) > 0:
            await asyncio.wait([task, alarm], timeout=max(left, 0.01), return_when=asyncio.FIRST_COMPLETED)
        if self.signal and phase in _WHEN_INTERRUPTED:
            limit = Limit(0, _WHEN_INTERRUPTED[phase])
            await asyncio.wait([task], timeout=limit.seconds)
        finished = task.done()
        if alarm.done() and phase not in _WHEN_INTERRUPTED:
            error: BaseException | None = alarm.result()
        elif finished:
            error = task.exception()
        else:
            pending, output = explain()
            overdue = f"{phase or 'tidying up'} was stopped at the time limit of {format_duration(limit.seconds)}"
            error = RunError(f"{overdue}: {pending}" if pending else overdue, output)
        self.phase = ""
        await self._cancel_tasks()
        if not finished and phase:
            self.has_cut_short = True
            await self._processes.end(phase)
        return error

    async def _cancel_tasks(self) -> None:
        tasks, self._tasks = self._tasks, set()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)
