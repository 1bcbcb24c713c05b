"""One run: its phases in order, under their time limits, down to its result."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harness import extensions
from harness.families.context import Context
from harness.load.scenario import Scenario
from harness.model.base import format_duration
from harness.model.errors import Refused, RunError
from harness.model.progress import Observer, Progress
from harness.model.result import Phase, Result, Trouble, worst
from harness.model.scenario import MAIN_PHASES, PHASES
from harness.model.verdict import conclude
from harness.report.files import remove_reports, write_reports
from harness.run.clock import Clock
from harness.run.order import Order
from harness.run.phases import Phases
from harness.run.teardown import forget, reap_dead_runs, remove_merged, scrub
from harness.run.troubles import interruption, trouble_from
from harness.run.workspace import merge_layers, scenario_directory, script_variables
from harness.store.directory import note_additions, own_files, seal
from harness.store.masking import Masker
from harness.system.addresses import Addresses
from harness.system.paths import shown
from harness.system.processes import Processes, tail_of

_TIDYING_SECONDS = 120.0
# Actions kills a cancelled step after 10 s, and teardown needs most of that.
_TIDYING_WHEN_INTERRUPTED = 1.5


class Run:
    def __init__(self, order: Order, observe: Observer) -> None:
        record = order.files.record()
        assert record
        self._record = record
        self._observe = observe
        self._clock = Clock(observe)
        self._masker = Masker(record.mask_key, record.secret_values)
        self._result = Result(scenario=record.scenario, id=record.id, started_at=record.started_at)
        self._alarm: asyncio.Future[Trouble] | None = None
        self._signal: int | None = None
        self._collected = self._cut_short = self._left_something = False
        self.current = ""
        self.helpers: set[asyncio.Task[Any]] = set()
        layout = order.scenario.layout
        directory = scenario_directory(layout, record)
        self.context = Context(
            id=record.id,
            scenario=order.scenario,
            settings=order.settings,
            files=order.files,
            results=Path(record.results),
            processes=Processes(record.id, script_variables(order, record, directory), directory),
            addresses=Addresses(layout.settings.settle.deadline),
            invocation=order.invocation,
            waiting=self._clock.waiting,
            fail=self._fail,
            reap_dead_runs=reap_dead_runs,
        )
        self.phases = Phases(extensions.find("families", layout.implementation)(self.context), observe, order.test_jobs)
        self._merge()

    def _merge(self) -> None:
        if self.context.directory != (layout := self.context.scenario.layout).directory:
            self.context.files.amend(merged_directory=str(self.context.directory))
            merge_layers(layout, self.context.directory)

    def _fail(self, error: RunError) -> None:
        if self.current in MAIN_PHASES and self._alarm and not self._alarm.done():
            self._alarm.set_result(trouble_from(error, self.current))

    def interrupt(self, number: int) -> None:
        self._signal = self._signal or number
        if self._alarm and not self._alarm.done():
            self._alarm.set_result(interruption(number, self.current))

    def _add(self, trouble: Trouble) -> None:
        self._result = replace(self._result, troubles=[*self._result.troubles, trouble])

    async def resume(self, scenario: Scenario | None) -> None:
        """For a kept run, with its files as they are now."""
        context, old = self.context, self.context.scenario
        if scenario and (scenario.layout.sinks, scenario.tests.services) != (old.layout.sinks, old.tests.services):
            raise Refused.because(
                f"the sinks or the Environment have changed; run `harness down {old.id}`, and start again"
            )
        if scenario and any(t.phase == "up" for t in self._result.troubles):
            raise Refused.because(f"`up` failed in the kept run; run `harness down {old.id}`, and start again")
        self._signal = None
        note_additions(context.results)
        if scenario:
            context.scenario = scenario
            context.notes.clear()
            self._merge()
            await self.phases.family.resume()

    async def advance(self, names: Sequence[str]) -> None:
        """Main phases. Whatever an earlier time found in them, or after them, is forgotten."""
        remove_reports(self.context.results)
        if not names:
            return
        later = PHASES[PHASES.index(names[0]) :]
        phases = [phase for phase in self._result.phases if phase.name not in later]
        troubles = [trouble for trouble in self._result.troubles if trouble.phase not in later]
        self._result = replace(self._result, phases=phases, troubles=troubles, tests=[], suites=[])
        self.phases.forget_verdict()
        self._collected = False
        deadline = self._clock.now() + self.context.scenario.layout.settings.timeout
        for name in names:
            if await self._phase(name, self.phases.run(name), deadline) == "error":
                break
        if self.phases.session and ("verify" in names or self._result.troubles):
            self._result = self.phases.session.judged(self._result, self._masker)

    async def collect(self) -> None:
        if not self._collected:
            self._collected = True
            await self._phase("collect", self.phases.run("collect"), self._clock.now() + _TIDYING_SECONDS)

    async def _phase(self, name: str, work: Coroutine[Any, Any, None], deadline: float) -> str:
        began, known = time.time(), len(self._result.troubles)
        self._observe(Progress("phase", name))
        self.current = self.context.processes.phase = name
        if trouble := await self._supervise(asyncio.create_task(work), deadline):
            if name in MAIN_PHASES and not trouble.signal:
                await self._blame_a_death(trouble)
            self._add(trouble)
        if name == "down":
            await self._remove_everything()
        statuses = [trouble.status for trouble in self._result.troubles[known:]]
        if name == "verify":
            statuses += self._verdict_statuses()
        self.current, seconds = "", round(time.time() - began, 3)
        done = Phase(name, worst(statuses), seconds, began)
        self._result = replace(self._result, phases=[*self._result.phases, done])
        self._observe(Progress("phase", name, done.status, seconds))
        return done.status

    def _verdict_statuses(self) -> list[Any]:
        judged, session = self.phases.deciding, self.phases.session
        statuses = (
            [judged.trouble.status]
            if judged.trouble
            else ["failed"]
            if judged.oracle and not judged.oracle.passed
            else []
        )
        return [*statuses, *(session.statuses() if session else ())]

    async def _supervise(self, task: asyncio.Task[None], run_deadline: float) -> Trouble | None:
        name, settings = self.current, self.context.scenario.layout.settings
        limits: dict[Any, float] = settings.timeouts
        own_deadline = self._clock.now() + limits.get(name, float("inf"))
        deadline = own_deadline if name not in MAIN_PHASES and name in limits else min(own_deadline, run_deadline)
        self._alarm = alarm = asyncio.get_running_loop().create_future()
        if self._signal and name in MAIN_PHASES:
            self.interrupt(self._signal)
        while not (task.done() or alarm.done() or self._signal) and (left := deadline - self._clock.now()) > 0:
            await asyncio.wait([task, alarm], timeout=max(left, 0.01), return_when=asyncio.FIRST_COMPLETED)
        if self._signal and name not in MAIN_PHASES:
            await asyncio.wait([task], timeout=_TIDYING_WHEN_INTERRUPTED)
        if task.done() and not alarm.done():
            await self._stop_helpers()
            return trouble_from(error, name) if (error := task.exception()) else None
        limit = (
            limits[name] if deadline == own_deadline else settings.timeout if name in MAIN_PHASES else _TIDYING_SECONDS
        )
        pending = self.phases.family.pending()
        overdue = f"{name} was stopped at the time limit of {format_duration(limit)}" + (
            f": {pending}" if pending else ""
        )
        trouble = alarm.result() if alarm.done() else Trouble(overdue, name, tail_of(self.context.log(name)))
        self._cut_short = True
        self.helpers.add(task)
        await self._stop_helpers()
        await self.context.processes.end(name)
        return None if self._signal and not alarm.done() else trouble

    async def _stop_helpers(self) -> None:
        """A script's calls back end with its phase."""
        for task in (tasks := list(self.helpers)):
            task.cancel()
        self.helpers.clear()
        if tasks:
            await asyncio.wait(tasks, timeout=1)

    async def _blame_a_death(self, trouble: Trouble) -> None:
        """A step often fails a moment before the engine says why."""
        try:
            await asyncio.wait_for(self.phases.family.check(), 3)
        except RunError as death:
            if str(death) not in trouble.message and trouble.message not in str(death):
                self._add(trouble_from(death, trouble.phase))
        except TimeoutError:
            pass

    async def _remove_everything(self) -> None:
        steps = [self.phases.close, self.context.processes.end, self.phases.family.down]
        # The engine may still be carrying out what a command asked of it before it was ended.
        for step in [*steps, *([self.phases.family.down] if self._cut_short else [])]:
            try:
                await step()
            except Exception as error:
                self._add(trouble_from(error, "down"))
                self._left_something = True
                if step == self.phases.family.down:
                    break
        remove_merged(self.context.files)

    async def pause(self) -> Result:
        await self.collect()
        return self._report(final=False)

    async def finish(self) -> tuple[Result, bool]:
        """Also says whether all of the run is gone."""
        remove_reports(self.context.results)
        await self.collect()
        await self._phase("down", self.phases.run("down"), self._clock.now() + _TIDYING_SECONDS)
        if self._signal and not any(trouble.signal for trouble in self._result.troubles):
            self._add(interruption(self._signal, "down"))
        result = self._report(final=True)
        if not self._left_something:
            forget(self.context.files)
        return result, not self._left_something

    def so_far(self) -> Result:
        phases, judged = self.phases, self.phases.deciding
        main_file = self.context.scenario.layout.main_file
        result = replace(
            self._result,
            oracle=judged.oracle,
            troubles=[*([judged.trouble] if judged.trouble else []), *self._result.troubles],
            verified_by_script=phases.verified_by_script,
            faults=phases.faults,
            services=phases.services,
            notes=list(dict.fromkeys(self.context.notes)),
            file=shown(main_file),
            seconds=round(time.time() - self._record.started_at, 3),
        )
        return conclude(self.masker.within(result))

    @property
    def masker(self) -> Masker:
        return self._masker.including(self.phases.session.credentials if self.phases.session else ())

    def _report(self, *, final: bool) -> Result:
        results = self.context.results
        try:
            self.phases.store_evidence(final=final)
            # While the stack lives, a file that it writes to cannot be replaced.
            finished_logs = [*map(self.context.log, PHASES), *self.context.service_logs.glob("*")]
            scrub(self.masker, own_files(results) if final else finished_logs)
            write_reports(result := self.so_far(), results)
            seal(results)
        except OSError as error:
            self._add(trouble_from(error, "down" if final else "collect"))
            result = self.so_far()
            remove_reports(results)
            with suppress(OSError):
                write_reports(result, results)
        return result
