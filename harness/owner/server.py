"""The process that owns a run. Its arguments are its lifeline and its control socket, as descriptors."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

import uvloop

from harness.lifecycle.run import Run
from harness.lifecycle.troubles import trouble_from
from harness.model.errors import Refused, RunError
from harness.model.progress import Progress
from harness.model.result import Result
from harness.owner import messages
from harness.owner.channel import HEADER_BYTES, frame
from harness.owner.queries import answer_query
from harness.owner.reaper import reap_dead_runs
from harness.system.failures import allow_many_connections
from harness.system.warmup import collect_less_often

# A line on its input means that the run tidied up after itself.
_WATCHDOG = 'read -r _ || exec "$0" -P -m harness.owner.reaper "$1"'


class Owner:
    """A run lasts as long as its lifeline, unless it is kept."""

    def __init__(self, start: messages.Start) -> None:
        command = ["sh", "-c", _WATCHDOG, sys.executable, str(start.plan.files.path)]
        self._watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        self._run = Run(start.plan, os.environ, self._observe, reap_dead_runs)
        self._steerer: asyncio.StreamWriter | None = None
        self._steering = asyncio.Lock()
        self._kept = False
        self._finished: tuple[Result, bool] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def _observe(self, progress: Progress) -> None:
        if self._steerer and not self._steerer.is_closing():
            self._steerer.write(frame(progress))

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, control: socket.socket) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._abandon, number)
        self._control = await asyncio.start_unix_server(self._serve_client, sock=control)
        await self._serve_client(reader, writer)
        if not self._kept:
            self._abandon(signal.SIGHUP)
        await asyncio.Event().wait()

    def _abandon(self, number: int) -> None:
        self._run.context.files.amend(leaving=True)
        self._run.supervisor.interrupt(number)
        self._spawn(self._answer(None, messages.Finish()))

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                if isinstance(message := await _receive(reader), messages.Interrupt):
                    self._run.supervisor.interrupt(message.signal)
                else:
                    self._spawn(self._answer(writer, message))
        if self._steerer is writer:
            self._steerer = None
            if self._steering.locked():
                self._run.supervisor.interrupt(signal.SIGHUP)
        writer.close()

    async def _answer(self, writer: asyncio.StreamWriter | None, request: messages.Request[Any]) -> None:
        answer: messages.Done | messages.Raised
        try:
            if isinstance(request, messages.Resume) and self._steerer:
                raise Refused.because("another command is at work on the kept run; wait for it")
            if isinstance(request, messages.Steering):
                async with self._steering:
                    self._steerer = writer
                    answer = messages.Done(await self._steer(request))
            else:
                answer = messages.Done(await answer_query(self._run, request))
        except (RunError, Refused) as error:
            answer = messages.Raised(error)
        except Exception as error:
            trouble = trouble_from(error, None)
            answer = messages.Raised(RunError(trouble.message, trouble.detail))
            if isinstance(request, messages.Finish):
                print(trouble.message, trouble.detail, file=sys.stderr, flush=True)
                os._exit(1)
        if writer and not writer.is_closing():
            writer.transport.set_write_buffer_limits(0)
            writer.write(frame(answer))
            with suppress(ConnectionError):
                await writer.drain()
        if self._finished:
            self._exit(clean=self._finished[1])

    def _exit(self, *, clean: bool) -> None:
        if clean:
            self._watchdog.communicate(b"\n")
        # Not by returning: threads that wait on the engine would hold the exit up.
        os._exit(0)

    async def _steer(self, request: messages.Steering[Any]) -> Result | None:
        run, result = self._run, None
        match request:
            case messages.Resume(scenario, variables, phases):
                try:
                    await run.resume(scenario, variables, phases)
                except BaseException:
                    self._steerer = None
                    raise
            case messages.Advance(phases):
                result = await run.advance(phases)
            case messages.Keep():
                result = await run.pause()
                self._kept, self._steerer = True, None
                run.context.files.amend(kept=True)
            case messages.Finish(closing):
                run.context.files.amend(kept=False, leaving=True)
                self._finished = self._finished or await run.finish(closing=closing)
                result = self._finished[0]
        return result


async def _receive(reader: asyncio.StreamReader) -> Any:
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(HEADER_BYTES))))


async def _main(lifeline: socket.socket, control: socket.socket) -> None:
    reader, writer = await asyncio.open_unix_connection(sock=lifeline)
    await Owner(await _receive(reader)).serve(reader, writer, control)


if __name__ == "__main__":
    collect_less_often()
    allow_many_connections()
    descriptors = list(map(int, sys.argv[1:]))
    for descriptor in descriptors:
        # The others are the run's locks, which no child may hold on to.
        os.set_inheritable(descriptor, False)
    uvloop.run(_main(*(socket.socket(fileno=descriptor) for descriptor in descriptors[:2])))
