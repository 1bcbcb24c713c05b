"""One run: its phases in order, down to its result."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness import extensions
from harness.families.context import Context
from harness.load.scenario import Scenario
from harness.model.errors import Refused, RunError
from harness.model.progress import Observer, Progress
from harness.model.result import Phase, Result, Status, Trouble, worst
from harness.model.scenario import MAIN_PHASES, PHASES, PhaseName
from harness.model.verdict import conclude
from harness.report.files import write_reports
from harness.run.order import Order
from harness.run.phases import Phases
from harness.run.supervisor import Limit, Supervisor
from harness.run.teardown import forget, reap_dead_runs, remove_merged, save_verdict
from harness.run.troubles import interruption, trouble_from
from harness.run.workspace import merge_layers, scenario_directory, script_variables
from harness.store.directory import make_uploadable, note_additions, own_files, remove_reports, seal
from harness.store.masking import Masker
from harness.system.addresses import Addresses
from harness.system.paths import shown
from harness.system.processes import Processes, tail_of

_TIDYING_SECONDS = 120.0


def _fixed_at_up(scenario: Scenario) -> object:
    return (
        scenario.layout.sinks,
        scenario.tests.services,
        scenario.env,
        scenario.secret_values,
        not scenario.tests.tests,
    )


class Run:
    def __init__(self, order: Order, observe: Observer) -> None:
        record = order.files.record()
        assert record
        layout = order.scenario.layout
        directory = scenario_directory(layout, record)
        processes = Processes(record.id, script_variables(order, record, directory), directory)
        self.masker = Masker(record.mask_key, record.secret_values)
        self.supervisor = Supervisor(processes, observe)
        self.context = Context(
            id=record.id,
            scenario=order.scenario,
            settings=order.settings,
            files=order.files,
            results=Path(record.results),
            processes=processes,
            addresses=Addresses(layout.settings.settle.deadline),
            invocation=order.invocation,
            waiting=self.supervisor.waiting,
            fail=self.supervisor.fail,
            reap_dead_runs=reap_dead_runs,
        )
        family = extensions.find("families", layout.implementation)(self.context)
        self.phases = Phases(family, observe, order.test_jobs)
        self._observe = observe
        self._result = Result(scenario=record.scenario, id=record.id, started_at=record.started_at)
        self._collected = self._left_something = False
        self._merge()

    def _merge(self) -> None:
        if self.context.directory != (layout := self.context.scenario.layout).directory:
            self.context.files.amend(merged_directory=str(self.context.directory))
            merge_layers(layout, self.context.directory)

    def _add(self, trouble: Trouble) -> None:
        self._result = replace(self._result, troubles=[*self._result.troubles, trouble])

    async def resume(self, scenario: Scenario | None) -> None:
        """For a kept run, with its files as they are now."""
        context, old = self.context, self.context.scenario
        remedy = f"run `harness down {old.id}`, and start again"
        if scenario and _fixed_at_up(scenario) != _fixed_at_up(old):
            raise Refused.because(f"the sinks, the Environment, env or secrets have changed; {remedy}")
        if scenario and any(trouble.phase == "up" for trouble in self._result.troubles):
            raise Refused.because(f"`up` failed in the kept run; {remedy}")
        note_additions(context.results)
        if scenario:
            context.scenario = scenario
            context.notes.clear()
            if scenario.tests != old.tests:
                self.phases.forget_tests()
            self._merge()
            await self.phases.family.resume()

    async def advance(self, names: Sequence[PhaseName]) -> Result:
        """Main phases. Whatever an earlier time found in them, or after them, is forgotten."""
        remove_reports(self.context.results)
        later = PHASES[PHASES.index(names[0]) :]
        phases = [phase for phase in self._result.phases if phase.name not in later]
        troubles = [trouble for trouble in self._result.troubles if trouble.phase not in later]
        self._result = replace(self._result, phases=phases, troubles=troubles, tests=[], suites=[])
        self.phases.forget_verdict()
        self._collected = False
        if names[0] == "verify" and self.phases.session and self.phases.session.has_run:
            self.context.notes.append("the Tests were judged again, not sent again; run_workload sends them")
        whole = self.supervisor.limit(self.context.scenario.layout.settings.timeout)
        for name in names:
            if await self._phase(name, whole) == "error":
                break
        if (session := self.phases.session) and ("verify" in names or self._result.troubles or session.has_run):
            self._result = session.judged(self._result, self.masker)
            self.masker = self.masker.including(session.credentials)
            self.context.files.amend(secret_values=tuple(self.masker.secrets))
        return self._so_far()

    async def _phase(self, name: PhaseName, whole: Limit | None = None) -> Status:
        began, known, timeouts = time.time(), len(self._result.troubles), self.context.scenario.layout.settings.timeouts
        own = self.supervisor.limit(timeouts.get(name, float("inf") if whole else _TIDYING_SECONDS))
        self._observe(Progress("phase", name))

        def explain() -> tuple[str, str]:
            return self.phases.family.pending(), tail_of(self.context.log(name))

        if trouble := await self.supervisor.watch(name, self.phases.run(name), min(own, whole or own), explain):
            if name in MAIN_PHASES and not trouble.signal:
                await self._blame_a_death(trouble)
            self._add(trouble)
        if name == "down":
            await self._remove_everything(own.seconds)
        statuses = [trouble.status for trouble in self._result.troubles[known:]]
        status = worst([*statuses, *(self.phases.statuses() if name == "verify" else ())])
        done = Phase(name, status, round(time.time() - began, 3), began)
        self._result = replace(self._result, phases=[*self._result.phases, done])
        self._observe(Progress("phase", name, status, done.seconds))
        return status

    async def _blame_a_death(self, trouble: Trouble) -> None:
        """A step often fails a moment before the engine says why."""
        try:
            await asyncio.wait_for(self.phases.family.check(), 3)
        except RunError as death:
            if str(death) not in trouble.message and trouble.message not in str(death):
                self._add(trouble_from(death, trouble.phase))
        except TimeoutError:
            pass

    async def _remove_everything(self, seconds: float) -> None:
        """Whatever down.sh did. What cannot be removed here is left to the watchdog."""
        # The engine may still be carrying out what a command asked of it before it was ended.
        sweeps = [self.phases.family.down] * (2 if self.supervisor.has_cut_short else 1)
        for step in (self.phases.close, self.context.processes.end, *sweeps):
            try:
                if not (self._left_something and step in sweeps):
                    await asyncio.wait_for(step(), max(seconds, _TIDYING_SECONDS))
            except Exception as error:
                overdue = RunError("removing the run took too long; try `harness clean`")
                self._add(trouble_from(overdue if isinstance(error, TimeoutError) else error, "down"))
                self._left_something = True
        remove_merged(self.context.files)

    async def _collect(self) -> None:
        if not self._collected:
            self._collected = True
            await self._phase("collect")

    async def pause(self) -> Result:
        await self._collect()
        result = self._report(final=False)
        self.supervisor.signal = None
        return result

    async def finish(self) -> tuple[Result, bool]:
        """Also says whether all of the run is gone."""
        with suppress(OSError):
            save_verdict(self.context.files, self._so_far())
            remove_reports(self.context.results)
        await self._collect()
        await self._phase("down")
        if (number := self.supervisor.signal) and not any(trouble.signal for trouble in self._result.troubles):
            self._add(interruption(number, "down"))
        result = self._report(final=True)
        if not self._left_something:
            forget(self.context.files)
        return result, not self._left_something

    def _so_far(self, *, kept: bool = False) -> Result:
        notes = list(dict.fromkeys(self.context.notes))
        if kept and self.context.scenario.layout.implementation == "compose":
            project = self.context.env["COMPOSE_PROJECT_NAME"]
            notes.append(f"the stack is `docker compose -p {project}`; restart a service to load new code")
        result = replace(
            self.phases.added_to(self._result),
            notes=notes,
            file=shown(self.context.scenario.layout.main_file),
            seconds=round(time.time() - self._result.started_at, 3),
        )
        return conclude(self.masker.within(result))

    def _report(self, *, final: bool) -> Result:
        results = self.context.results
        try:
            self.phases.store_evidence(final=final)
            # While the stack lives, a file that it writes to cannot be replaced.
            finished_logs = [*map(self.context.log, PHASES), *self.context.service_logs.glob("*")]
            for file in own_files(results) if final else finished_logs:
                self.masker.scrub(file)
            if final and self.context.env.get("GITHUB_ACTIONS"):
                make_uploadable(results)
            write_reports(result := self._so_far(kept=not final), results)
            seal(results)
        except OSError as error:
            self._add(trouble_from(error, "down" if final else "collect"))
            result = self._so_far(kept=not final)
            with suppress(OSError):
                remove_reports(results)
                write_reports(result, results)
        return result
