"""When each Test runs."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from harness.declarative.trial import Trial
from harness.system.waiting import together


class Scheduler(Protocol):
    async def run(self, trials: Sequence[Trial], execute: Callable[[Trial], Awaitable[None]], jobs: int) -> None:
        """Executes each trial once, and never more than `jobs` at a time."""


class PoolScheduler:
    async def run(self, trials: Sequence[Trial], execute: Callable[[Trial], Awaitable[None]], jobs: int) -> None:
        waiting = iter(trials)

        async def work() -> None:
            for trial in waiting:
                await execute(trial)

        await together(*(work() for _ in range(min(jobs, len(trials)))))
