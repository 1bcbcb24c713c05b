"""Runs the steps of workload.yaml."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count

from harness.families.base import Family
from harness.model.base import Invalid, argv
from harness.model.errors import RunError
from harness.model.result import Fault
from harness.model.workload import FaultStep, Rotate, Workload, WorkloadStep
from harness.sinks.capture import SinkListener
from harness.system.waiting import together
from harness.workload.emit import run_emit
from harness.workload.events import Ledger
from harness.workload.templates import render_once
from harness.workload.waits import Waits

_ROTATE_IN_A_SERVICE = {
    "rename": 'mv "$1" "$1.$n" && : > "$1"',
    "copytruncate": 'cp "$1" "$1.$n" && : > "$1"',
}


@dataclass
class Stage:
    """What a workload acts on. `again`: a kept stack has had one before. Faults join `faults` as they end."""

    family: Family
    sinks: list[tuple[str, SinkListener]]
    capture_start: int
    again: bool
    faults: list[Fault]
    run_tests: Callable[[list[str]], Awaitable[None]]
    read_source: Callable[[], None]


class WorkloadRun:
    def __init__(self, workload: Workload, stage: Stage) -> None:
        context = self._context = stage.family.context
        self._workload = workload
        self._stage = stage
        emits = [step.emit for _, step in workload.walk() if step.emit]
        self._ledger = Ledger(context.scenario.id, context.results, emits, context.env)
        self._waits = Waits(stage.family, stage.capture_start, again=stage.again)
        # An untagged call belongs to the running test, so parallel steps must not run two at once.
        self._testing = asyncio.Lock()

    async def run(self) -> None:
        try:
            for number, step in enumerate(self._workload.steps, 1):
                try:
                    await self._step(step)
                except Invalid as fault:
                    raise RunError(f"workload step {number}: {fault}") from None
                except RunError as error:
                    raise type(error)(f"workload step {number}: {error}", error.detail) from None
        finally:
            self._ledger.close()
            self._waits.close()

    async def _step(self, step: WorkloadStep) -> None:
        family = self._stage.family
        if step.emit:
            await run_emit(family, self._ledger, step.emit)
        elif step.exec:
            command = argv(step.exec.command)
            if not isinstance(step.exec.command, str):
                command = [render_once(word, self._context.env) if "env." in word else word for word in command]
            output = await family.execute(step.exec.service, command)
            with self._context.log("run_workload").open("a", encoding="utf-8") as log:
                log.write(output.stdout + output.stderr)
            output.checked(f"the command in {step.exec.service}")
        elif step.wait:
            await self._waits.run(step.wait)
        elif step.rotation:
            await self._rotate(step.rotation)
        elif step.fault:
            await self._fault(step.fault)
        elif step.parallel:
            await together(*map(self._step, step.parallel))
        else:
            async with self._testing:
                await self._stage.run_tests(
                    [n for path in step.test_paths for n in self._context.scenario.workload_tests[path]]
                )

    async def _rotate(self, rotation: Rotate) -> None:
        if rotation.service:
            script = f'n=1; while [ -e "$1.$n" ]; do n=$((n+1)); done; {_ROTATE_IN_A_SERVICE[rotation.mode]}'
            output = await self._stage.family.execute(rotation.service, ["sh", "-c", script, "sh", rotation.file])
            output.checked(f"rotating {rotation.file} in {rotation.service}")
            return
        path = self._context.results / rotation.file
        if not path.is_file():
            raise RunError(f"the rotation hit nothing: there is no {rotation.file} in the results directory")
        self._stage.read_source()
        older = next(name for n in count(1) if not (name := path.with_name(f"{path.name}.{n}")).exists())
        if rotation.mode == "rename":
            path.rename(older)
        else:
            shutil.copyfile(path, older)
        path.write_bytes(b"")
        self._stage.read_source()

    async def _fault(self, step: FaultStep) -> None:
        if step.after:
            await asyncio.sleep(step.after)
        began, before = time.time(), self._ledger.sent.copy()
        undo = step.kind != "kill" or step.lasting is not None
        async with (
            self._outage(step.outage) if step.outage else self._stage.family.fault(step.kind, step.target, undo=undo)
        ):
            await asyncio.sleep(step.lasting or 0)
        spans = {
            source: (before[source] + 1, last) for source, last in self._ledger.sent.items() if last > before[source]
        }
        self._stage.faults.append(Fault(step.kind, step.target, began, time.time(), spans))

    @asynccontextmanager
    async def _outage(self, name: str) -> AsyncIterator[None]:
        sinks = [sink for known, sink in self._stage.sinks if known == name]
        for sink in sinks:
            await sink.set_outage(True)
        try:
            yield
        finally:
            for sink in sinks:
                await sink.set_outage(False)
