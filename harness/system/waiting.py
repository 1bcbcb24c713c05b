"""The one waiting rule: until the evidence is complete, then for quiet, under a deadline."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.01
# How long evidence must have been silent before a run that can no longer pass is ended.
SILENCE_SECONDS = 5.0
Waited = Literal["settled", "incomplete", "hopeless", "restless"]
# Looks at the evidence. Says whether it is complete, and gives a number that changes with each new piece.
Look = Callable[[], Awaitable[tuple[bool, int]]]


async def settle(
    look: Look, window: float, seconds: float, cannot_pass: Callable[[], Awaitable[bool]] | None = None
) -> Waited:
    deadline = time.monotonic() + seconds
    activity, quiet_from, ask_at = None, 0.0, 0.0
    while True:
        # Judged by when the look began, so that a slow one cannot pass for quiet or use up the deadline.
        began = time.monotonic()
        complete, latest = await look()
        changed, activity = latest != activity, latest
        if changed:
            quiet_from = time.monotonic()
            ask_at = quiet_from + SILENCE_SECONDS
        if complete and (not window or began - quiet_from >= window):
            return "settled"
        if began >= deadline and (changed or not complete):
            return "restless" if complete else "incomplete"
        if cannot_pass and not complete and began >= ask_at:
            if await cannot_pass():
                return "hopeless"
            ask_at += SILENCE_SECONDS
        await asyncio.sleep(POLL_SECONDS)


async def until(holds: Callable[[], Awaitable[bool]], seconds: float) -> bool:
    """Asks often at first and then less, since asking may itself cost the system something."""
    deadline = time.monotonic() + seconds
    pause = POLL_SECONDS
    while not await holds():
        if (left := deadline - time.monotonic()) <= 0:
            return False
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 1.3, 0.25)
    return True


async def together(*work: Awaitable[object]) -> None:
    """The first to fail cancels the others, and its error is the one raised."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def retrying(attempt: Callable[[], Awaitable[T]], passing: type[Exception], seconds: float) -> T:
    """Tries again after a `passing` error. When the time is up, the last one is raised."""
    outcomes: list[T | Exception] = []

    async def succeeded() -> bool:
        try:
            outcomes[:] = [await attempt()]
        except passing as error:
            outcomes[:] = [error]
        return not isinstance(outcomes[0], Exception)

    await until(succeeded, seconds)
    if isinstance(outcome := outcomes[0], Exception):
        raise outcome
    return outcome
