"""Runs that need the same thing, such as a host port, take turns."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractContextManager, asynccontextmanager
from pathlib import Path

from harness.model.errors import RunError
from harness.system.locks import try_lock
from harness.system.state import RunFiles, state_directory

# Given why the run waits. Time spent inside does not count against its limits.
Waiting = Callable[[str], AbstractContextManager[None]]


def _lock_file(thing: str) -> Path:
    directory = state_directory() / "turns"
    directory.mkdir(exist_ok=True)
    return directory / hashlib.sha256(thing.encode()).hexdigest()[:24]


async def _take(thing: str, run_id: str, waiting: Waiting) -> int:
    path = _lock_file(thing)
    if (descriptor := try_lock(path)) is None:
        with waiting(f"waiting for another run to finish with {thing}"):
            while (descriptor := try_lock(path)) is None:
                holder = RunFiles.of(path.read_text())
                if holder.kept and (record := holder.record()):
                    raise RunError(
                        f"a kept run of {record.scenario} holds {thing}; run `harness down {record.scenario}`"
                    )
                if (
                    (record := holder.record())
                    and (own := RunFiles.of(run_id).record())
                    and record.caller == own.caller
                ):
                    raise RunError(
                        f"{record.scenario}, which this same caller has running, holds {thing}; end it first"
                    )
                await asyncio.sleep(0.05)
    path.write_text(run_id)
    return descriptor


async def take_turns(things: Iterable[str], run_id: str, waiting: Waiting) -> None:
    """Held until this process ends. Everyone takes them in one order, so no two runs wait for each other."""
    for thing in sorted(set(things)):
        path = _lock_file(thing)
        # A run that brings its stack up a second time has its turns already.
        if not (path.exists() and path.read_text() == run_id):
            await _take(thing, run_id, waiting)


@asynccontextmanager
async def turn(thing: str, waiting: Waiting) -> AsyncIterator[Path]:
    """Yields a file in which holders can leave word for the next."""
    descriptor = await _take(thing, "", waiting)
    try:
        yield _lock_file(thing).with_suffix(".note")
    finally:
        os.close(descriptor)
