"""Child processes, and ending all that they leave behind."""

import asyncio
import os
import shlex
import signal
import subprocess
import time
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from harness.model.errors import RunError
from harness.system.output import MAX_OUTPUT_BYTES, Output, too_much_output
from harness.system.state import PHASE_MARK, RUN_MARK

_GRACE_SECONDS = 1.0
_GUARD_SECONDS = 0.1
_MAX_LOG_BYTES = 256 << 20


class Processes:
    """Each child leads its own session and carries the run's mark, so that even a daemon can be found.

    `env` has the run's own variables, and behind them those of the present round.
    """

    def __init__(self, run_id: str, env: ChainMap[str, str], directory: Path, fail: Callable[[RunError], None]) -> None:
        self._fail = fail
        self._guards: dict[Path, asyncio.Task[None]] = {}
        self.env = env
        self.directory = directory
        self.phase = ""
        self._run_id = run_id
        self._children: list[tuple[str, asyncio.subprocess.Process]] = []

    async def start(
        self,
        command: Sequence[str],
        stdout: int | IO[Any],
        stderr: int | IO[Any],
        stdin: int = subprocess.DEVNULL,
        env: Mapping[str, str] | None = None,
    ) -> asyncio.subprocess.Process:
        env = {**(env or self.env), RUN_MARK: self._run_id, PHASE_MARK: self.phase}
        try:
            child = await asyncio.create_subprocess_exec(
                *command, stdin=stdin, stdout=stdout, stderr=stderr, cwd=self.directory, env=env, start_new_session=True
            )
        except (FileNotFoundError, PermissionError) as error:
            raise RunError(
                f"cannot run {command[0]}: {error.strerror}; `harness doctor` says what is missing"
            ) from None
        self._children.append((self.phase, child))
        return child

    async def output(self, *command: str, env: Mapping[str, str] | None = None, given: bytes | None = None) -> Output:
        stdin = subprocess.DEVNULL if given is None else subprocess.PIPE
        child = await self.start(command, subprocess.PIPE, subprocess.PIPE, stdin, env)
        if child.stdin:
            child.stdin.write(given or b"")
            child.stdin.close()
        assert child.stdout and child.stderr
        stdout, stderr = await asyncio.gather(*(_read_all(stream, child) for stream in (child.stdout, child.stderr)))
        return Output.of(await child.wait(), stdout, stderr)

    async def logged(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> int:
        """Writes straight to a file: a pipe would be held open by whatever is left in the background."""
        with log.open("ab") as file:
            child = await self.start(command, file, file, env=env)
        self._guards[log] = self._guards.get(log) or asyncio.create_task(self._guard(log, self.phase))
        code = await child.wait()
        _require_small(log)
        return code

    async def _guard(self, log: Path, phase: str) -> None:
        """For as long as the run lasts, since a process in the background writes on."""
        while True:
            await asyncio.sleep(_GUARD_SECONDS)
            try:
                _require_small(log)
            except RunError as error:
                self._fail(error)
                await self.end(phase)

    async def end(self, phase: str | None = None) -> None:
        """Those that one phase started, or all."""
        children = [child for started_in, child in self._children if phase in (None, started_in)]
        # A pid that exists again after its child was reaped belongs to someone else.
        sessions = {child.pid for child in children if child.returncode is None or not psutil.pid_exists(child.pid)}
        marks = {RUN_MARK: self._run_id} | ({PHASE_MARK: phase} if phase else {})
        if children:
            await asyncio.to_thread(end_processes, marks, sessions)


async def _read_all(stream: asyncio.StreamReader, child: asyncio.subprocess.Process) -> bytes:
    content = bytearray()
    while piece := await stream.read(1 << 20):
        content += piece
        if len(content) > MAX_OUTPUT_BYTES:
            child.kill()
            raise too_much_output()
    return bytes(content)


def _require_small(log: Path) -> None:
    """A log past the limit is cut to its start, or its writer would fill the disk."""
    with suppress(FileNotFoundError):
        if log.stat().st_size > _MAX_LOG_BYTES:
            os.truncate(log, 1 << 20)
            remedy = "have it print less, or write to a file of its own"
            raise RunError(f"a script wrote more than the limit of {_MAX_LOG_BYTES >> 20} MiB to {log.name}; {remedy}")


def end_processes(marks: Mapping[str, str], sessions: Collection[int] = ()) -> None:
    """TERM, then KILL for those that outlast the grace."""
    start = time.monotonic()
    asked: set[psutil.Process] = set()
    while (found := _find(marks, sessions, asked)) and (spent := time.monotonic() - start) < 3 * _GRACE_SECONDS:
        for process in found if spent > _GRACE_SECONDS else found - asked:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL if spent > _GRACE_SECONDS else signal.SIGTERM)
        asked |= found
        time.sleep(0.01)


def _find(marks: Mapping[str, str], sessions: Collection[int], known: set[psutil.Process]) -> set[psutil.Process]:
    found = set()
    children: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                if pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE:
                    continue
                children.setdefault(process.ppid(), []).append(process)
            if process in known or os.getsid(pid) in sessions or marks.items() <= process.environ().items():
                found.add(process)
    pending = list(found)
    while pending:
        descendants = children.pop(pending.pop().pid, [])
        found.update(descendants)
        pending += descendants
    return found


def run_undo(commands: Iterable[Sequence[str]]) -> None:
    """Tries them all. They carry no mark, so they outlive the ending of the run's processes."""
    failures = []
    for command in commands:
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False)
            Output.of(done.returncode, done.stdout, done.stderr).checked(f"`{shlex.join(command)}`")
        except (OSError, subprocess.TimeoutExpired, RunError) as error:
            failures.append(str(error))
    if failures:
        raise RunError(failures[0], "\n".join(failures[1:]))


def script_command(script: Path) -> list[str]:
    """By its #! line, with or without the execute bit; with bash if it has none."""
    with script.open("rb") as file:
        first = os.fsdecode(file.readline())
    return [*(first[2:].strip().split(maxsplit=1) if first.startswith("#!") else ["bash"]), str(script)]


def tail_of(log: Path, lines: int = 30) -> str:
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8000))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    return ""
