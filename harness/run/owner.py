"""The process that owns a run. Its arguments are its lifeline and its control socket, as descriptors."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvloop

from harness.load.scenario import Scenario
from harness.model.base import Address
from harness.model.errors import Refused, RunError
from harness.model.progress import Progress
from harness.model.result import EXIT_CODES, Result
from harness.run.channel import HEADER_BYTES, frame
from harness.run.lifecycle import Run
from harness.run.order import Order
from harness.run.troubles import trouble_from
from harness.system.warmup import collect_less_often

# A line on its input means that the run tidied up after itself.
_WATCHDOG = 'read -r _ || exec "$0" -P -m harness.run.teardown "$1"'


class Owner:
    """A run lasts as long as its lifeline, unless it is kept."""

    def __init__(self) -> None:
        self._run: Run
        self._driver: asyncio.StreamWriter | None = None
        self._driving = asyncio.Lock()
        self._kept = False
        self._finished: tuple[Result, bool] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def _observe(self, progress: Progress) -> None:
        if self._driver and not self._driver.is_closing():
            self._driver.write(frame("progress", progress))

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def main(self, lifeline: socket.socket, control: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=lifeline)
        order: Order = (await _receive(reader))[0]
        command = ["sh", "-c", _WATCHDOG, sys.executable, str(order.files.path)]
        self._watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        self._run = Run(order, self._observe)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._abandon, number)
        self._control = await asyncio.start_unix_server(self._serve, sock=control)
        await self._serve(reader, writer)
        if not self._kept:
            self._abandon(signal.SIGHUP)
        await asyncio.Event().wait()

    def _abandon(self, number: int) -> None:
        self._run.context.files.amend(leaving=True)
        self._run.supervisor.interrupt(number)
        self._spawn(self._answer(None, "finish"))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                verb, *arguments = await _receive(reader)
                if verb == "interrupt":
                    self._run.supervisor.interrupt(*arguments)
                else:
                    self._spawn(self._answer(writer, verb, *arguments))
        if self._driver is writer:
            self._driver = None
            if self._driving.locked():
                self._run.supervisor.interrupt(signal.SIGHUP)
        writer.close()

    async def _answer(self, writer: asyncio.StreamWriter | None, verb: str, *arguments: Any) -> None:
        driving: dict[str, Callable[..., Awaitable[Any]]] = {
            "resume": self._resume,
            "advance": self._run.advance,
            "keep": self._keep,
            "finish": self._finish,
        }
        try:
            if verb == "resume" and self._driver:
                raise Refused.because("another command is at work on the kept run; wait for it")
            if verb in driving:
                async with self._driving:
                    self._driver = writer
                    answer = frame("done", await driving[verb](*arguments))
            else:
                answer = frame("done", await self._queries()[verb](*arguments))
        except (RunError, Refused) as error:
            answer = frame("raised", error)
        except Exception as error:
            trouble = trouble_from(error, None)
            answer = frame("raised", RunError(trouble.message, trouble.detail))
            if verb == "finish":
                print(trouble.message, trouble.detail, file=sys.stderr, flush=True)
                os._exit(1)
        if writer and not writer.is_closing():
            writer.transport.set_write_buffer_limits(0)
            writer.write(answer)
            with suppress(ConnectionError):
                await writer.drain()
        if self._finished:
            self._exit(clean=self._finished[1])

    def _exit(self, *, clean: bool) -> None:
        if clean:
            self._watchdog.communicate(b"\n")
        # Not by returning: threads that wait on the engine would hold the exit up.
        os._exit(0)

    async def _resume(self, scenario: Scenario | None) -> None:
        try:
            await self._run.resume(scenario)
        except BaseException:
            self._driver = None
            raise

    async def _keep(self) -> Result:
        result = await self._run.pause()
        self._kept, self._driver = True, None
        self._run.context.files.amend(kept=True)
        return result

    async def _finish(self) -> Result:
        self._run.context.files.amend(kept=False, leaving=True)
        self._finished = self._finished or await self._run.finish()
        return self._finished[0]

    def _queries(self) -> dict[str, Callable[..., Awaitable[Any]]]:
        run = self._run
        return {
            "default": partial(self._for_script, self._default),
            "oracle": partial(self._for_script, self._oracle),
            "address": self._address,
            "execute": run.phases.family.execute,
            "calls": self._calls,
            "env": self._env,
            "check": self._check,
        }

    async def _for_script(self, work: Callable[..., Awaitable[tuple[int, str]]], *arguments: str) -> tuple[int, str]:
        self._run.supervisor.adopt_current_task()
        try:
            return await work(*arguments)
        except (RunError, Refused, OSError) as error:
            trouble = trouble_from(error, None)
            return EXIT_CODES["error"], f"{trouble.detail}\n{trouble.message}".strip()

    async def _default(self, phase: str = "") -> tuple[int, str]:
        scenario = self._run.context.scenario
        if phase != "verify":
            await self._run.phases.default(phase)
        elif scenario.oracle or not scenario.tests.tests:
            return await self._oracle()
        return 0, ""

    async def _oracle(self, capture: str = "") -> tuple[int, str]:
        if self._run.supervisor.phase != "verify":
            raise RunError("the oracle belongs in verify.sh, or its verdict would be lost")
        judged = await self._run.phases.oracle(Path(os.path.abspath(capture)) if capture else None)
        return EXIT_CODES[judged.status], judged.reason

    async def _address(self, host: str, port: int) -> Address:
        addresses = self._run.context.addresses
        if Address(host, port) not in addresses.offered and not addresses.service_named(host):
            raise RunError(f"{host}:{port} is no sink, boundary or service of this run")
        return await addresses.resolve(Address(host, port))

    async def _calls(self) -> object:
        session = self._run.phases.session
        return session.calls(self._run.masker) if session else []

    async def _env(self) -> dict[str, str]:
        return self._run.context.env

    async def _check(self) -> None:
        await self._run.phases.family.check()
        if (session := self._run.phases.session) and (troubles := session.journal_troubles(self._run.masker)):
            raise RunError(troubles[0].message)


async def _receive(reader: asyncio.StreamReader) -> Any:
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(HEADER_BYTES))))


if __name__ == "__main__":
    collect_less_often()
    descriptors = list(map(int, sys.argv[1:]))
    for descriptor in descriptors:
        # The others are the run's locks, which no child may hold on to.
        os.set_inheritable(descriptor, False)
    uvloop.run(Owner().main(*(socket.socket(fileno=descriptor) for descriptor in descriptors[:2])))
