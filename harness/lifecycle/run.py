"""One run: up, its rounds, collect and down. Only here is a scenario's Result assembled."""

import asyncio
import dataclasses
import time
from collections import ChainMap
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from harness import extensions
from harness.families.base import Family
from harness.families.context import Context
from harness.lifecycle.events import RoundEvents
from harness.lifecycle.evidence import finish_evidence
from harness.lifecycle.plan import RunPlan
from harness.lifecycle.red_logs import TestLogs, logs_of_red_tests, with_logs
from harness.lifecycle.resuming import require_same_rig
from harness.lifecycle.rig import Rig
from harness.lifecycle.round import Findings, Round
from harness.lifecycle.scripts import RoundPhases, run_script
from harness.lifecycle.sieve import EarlierRounds
from harness.lifecycle.supervisor import Limit, Supervisor
from harness.lifecycle.troubles import Interrupted, trouble_from
from harness.lifecycle.workspace import merge_layers, remove_merged, round_variables, run_variables, scenario_directory
from harness.load.scenario import Scenario
from harness.model.errors import Death, Refused, RunError
from harness.model.progress import Observer, Progress
from harness.model.result import Phase, Result, Status, worst
from harness.model.scenario import MAIN_PHASES, PHASES, PhaseName
from harness.model.verdict import conclude
from harness.report.files import write_reports
from harness.store import layout as names
from harness.store.directory import (
    clear_evidence,
    note_additions,
    remove_reports,
    seal,
)
from harness.store.masking import Masker
from harness.system.addresses import Addresses
from harness.system.failures import catch_background_failures
from harness.system.paths import shown
from harness.system.processes import Processes, tail_of
from harness.system.waiting import together
from harness.system.warmup import import_meanwhile

_TIDYING_SECONDS = 120.0


class Run:
    def __init__(self, plan: RunPlan, caller: Mapping[str, str], observe: Observer, reap: Callable[[], object]) -> None:
        """`caller` has the variables of whoever asked for it, and `reap` removes what dead runs left."""
        record = plan.files.record()
        assert record
        directory = scenario_directory(plan.scenario.layout, record)
        self._first_variables = run_variables(plan.settings, plan.files, record, directory)
        self._variables = ChainMap(dict(self._first_variables), round_variables(plan.scenario, caller))
        processes = Processes(record.id, self._variables, directory, lambda error: self.supervisor.fail(error))
        self.masker = Masker(record.mask_key, record.secret_values)
        self.supervisor: Supervisor = Supervisor(processes, observe)
        self._observe = observe
        self._test_jobs = plan.test_jobs
        self._result = Result(scenario=record.scenario, id=record.id, started_at=record.started_at)
        self._findings: Findings | None = None
        self._collected = self._left_something = self._closing = self._stopped_cleanly = False
        self._down_began = 0.0
        self._red_logs: TestLogs = {}
        catch_background_failures(self.supervisor.fail)
        self._assemble(
            Context(
                id=record.id,
                scenario=plan.scenario,
                settings=plan.settings,
                files=plan.files,
                results=Path(record.results),
                processes=processes,
                addresses=Addresses(plan.scenario.layout.settings.settle.deadline),
                invocation=plan.invocation,
                waiting=self.supervisor.waiting,
                fail=self.supervisor.fail,
                reap_dead_runs=reap,
                may_be_kept=plan.may_be_kept,
                on_engine_timing=plan.scenario.layout.settings.readiness == "engine",
            )
        )

    def _assemble(self, context: Context) -> None:
        self.context = context
        self.family: Family = extensions.find("families", context.scenario.layout.implementation)(context)
        self.rig = Rig(context.scenario.tests, context.settings, self.family)
        self.phases = self._new_round(EarlierRounds())
        self._merge(context.scenario)

    def _merge(self, scenario: Scenario) -> None:
        if self.context.directory != scenario.layout.directory:
            self.context.files.amend(merged_directory=str(self.context.directory))
            merge_layers(scenario.layout, self.context.directory)

    def _new_round(self, earlier: EarlierRounds) -> RoundPhases:
        self._variables["E2E_ROUND"] = str(len(earlier.directories) + 1)
        events = RoundEvents(self.rig, self.family, earlier)
        current, scenario = Round(self.rig, self._observe, self._test_jobs, events), self.context.scenario
        current.use_tests(scenario.tests, scenario.layout.settings.settle, self._variables)
        return RoundPhases(self.context, current, events)

    def _put_round_aside(self) -> EarlierRounds:
        """With its own result, as it stood."""
        results, events = self.context.results, self.phases.events
        directory = results / names.ROUNDS / str(len(events.earlier.directories) + 1)
        (directory / names.LOGS).mkdir(parents=True, exist_ok=True)
        self._learn(self.phases.round.store_calls(directory, self.masker))
        write_reports(self._so_far(), directory)
        for log in map(self.context.log, MAIN_PHASES[1:]):
            with suppress(FileNotFoundError):
                log.rename(directory / names.LOGS / log.name)
        (results / names.CALLS).unlink(missing_ok=True)
        return events.put_aside(directory)

    def begin_round(self) -> None:
        """For a Python test, which inherits nothing but the stack."""
        self.phases, self._findings, result = self._new_round(self._put_round_aside()), None, self._result
        self._result = replace(result, phases=[phase for phase in result.phases if phase.name == "up"], troubles=[])

    def _add(self, error: BaseException, phase: str | None) -> None:
        self._result = replace(self._result, troubles=[*self._result.troubles, trouble_from(error, phase)])

    def _learn(self, masker: Masker) -> None:
        if masker is not self.masker:
            self.masker = masker
            self.context.files.amend(secret_values=tuple(masker.secrets))

    async def resume(self, scenario: Scenario | None, caller: Mapping[str, str], phases: Sequence[str]) -> None:
        """For a kept run, with its files and the caller's variables as they are now."""
        context = self.context
        if scenario:
            require_same_rig(context.scenario, scenario, self._result)
            self._merge(scenario)
            self._variables.maps[1] = round_variables(scenario, caller)
            for family in self.rig.families:
                await family.resume()
            if self.family.is_outdated and "run_workload" not in phases:
                raise Refused.because("the services' files have changed since the workload; add --phase run_workload")
            if scenario.tests.services != context.scenario.tests.services:
                self.rig.boundaries.reload_fixtures(scenario.tests)
        note_additions(context.results)
        if scenario:
            # Before its oracle and its Tests give way to the new ones.
            earlier = self._put_round_aside() if "run_workload" in phases and self.phases.round.is_used else None
            context.scenario = scenario
            self.phases = self._new_round(earlier) if earlier else self.phases
            self.phases.round.use_tests(scenario.tests, scenario.layout.settings.settle, self._variables)

    async def advance(self, phases: Sequence[PhaseName]) -> Result:
        """Main phases. What an earlier time found in them, or after them, no longer counts."""
        if "run_workload" in phases and self.phases.round.is_used:
            self.phases = self._new_round(self._put_round_aside())
        remove_reports(self.context.results)
        later, result = PHASES[PHASES.index(phases[0]) :], self._result
        done = [phase for phase in result.phases if phase.name not in later]
        self._result = replace(result, phases=done, troubles=[t for t in result.troubles if t.phase not in later])
        self._findings, self._collected = None, False
        self.context.notes.clear()
        if phases[0] == "verify" and self.phases.round.tests.has_run:
            self.context.notes.append("the Tests were judged again, not sent again; run_workload sends them")
        whole = self.supervisor.limit(self.context.scenario.layout.settings.timeout)
        for name in phases:
            status = await self._phase(name, self._checked(name), whole)
            if status == "error" and name == "up" and self.family.shortcuts() and self.supervisor.may_go_on(whole):
                status = await self._up_again(whole)
            if status == "error":
                break
        self._judge()
        return self._so_far()

    def _judge(self) -> Findings:
        self._findings = self._findings or self.phases.round.judge(self.masker)
        self._learn(self._findings.masker)
        return self._findings

    async def _checked(self, phase: PhaseName) -> None:
        for done in await self.family.refresh() if self.family.is_outdated else ():
            self._observe(Progress("note", done))
        await {"up": self._up, "run_workload": self.phases.run_workload, "verify": self._verify}[phase]()
        await self.rig.check()

    async def _up_again(self, whole: Limit) -> Status:
        """With a new stack, rig and round, so that nothing of the first attempt is judged."""
        context, first, shortcuts = self.context, self._result, self.family.shortcuts()
        self._observe(
            Progress("note", f"{first.troubles[0].message}; bringing the stack up again, on the engine's timing")
        )
        self._learn(self.phases.round.store_calls(context.results, self.masker))
        if await self._remove_everything(0) == "error" or self._left_something:
            return "error"
        clear_evidence(context.results)
        self._result = replace(first, phases=[], troubles=[])
        self._variables.maps[0] = dict(self._first_variables)
        addresses = Addresses(context.scenario.layout.settings.settle.deadline)
        self._assemble(dataclasses.replace(context, addresses=addresses, on_engine_timing=True))
        status = await self._phase("up", self._checked("up"), whole)
        outcome = "failed too" if status == "error" else "worked, so set `readiness: engine` in scenario.yaml"
        failure = "\n".join(filter(None, (first.troubles[0].message, first.troubles[0].detail)))
        self.context.notes.append(
            f"{shortcuts}, and `up` failed. On the engine's timing it {outcome}. At first: {failure}"
        )
        return status

    async def _up(self) -> None:
        await self.rig.start(self.context.files.path / names.CA_FILE)
        if workload := self.context.scenario.workload:
            import_meanwhile(*{module for _, step in workload.walk() for module in step.imports()})
        await self._script_or_default("up")

    async def _verify(self) -> None:
        await self.phases.verify()
        had_faults = self.phases.events.faults
        for family in self.rig.families:
            await family.check_health(self.context.scenario.layout.settings.settle.deadline if had_faults else 0)

    async def _script_or_default(self, phase: str) -> None:
        await (run_script(self.context, phase) if self.context.scenario.layout.script(phase) else self.default(phase))

    async def default(self, phase: str) -> None:
        if phase == "up":
            await self.family.up()
        elif phase == "run_workload":
            await self.phases.default_workload()
        elif phase == "collect":
            self._result = replace(self._result, services=await self.rig.collect())
        elif phase == "down":
            await self._stop()
            await self.rig.down()
        else:
            raise RunError(f"'{phase}' is not a phase")

    async def _phase(
        self,
        name: PhaseName,
        work: Coroutine[Any, Any, None],
        whole: Limit | None = None,
        afterwards: Callable[[float], Awaitable[Status]] | None = None,
    ) -> Status:
        began, known, timeouts = time.time(), len(self._result.troubles), self.context.scenario.layout.settings.timeouts
        own = self.supervisor.limit(timeouts.get(name, float("inf") if whole else _TIDYING_SECONDS))
        self._observe(Progress("phase", name))

        def explain() -> tuple[str, str]:
            return self.family.pending(), tail_of(self.context.log(name))

        if error := await self.supervisor.watch(name, work, min(own, whole or own), explain):
            if name in MAIN_PHASES and not isinstance(error, Interrupted):
                await self._recover(name, error)
            self._add(error, name)
            if isinstance(error, Death) and name != "up" and (shortcuts := self.family.shortcuts()):
                self.context.notes.append(f"{shortcuts}; `readiness: engine` in scenario.yaml waits for the engine")
        found = await afterwards(own.seconds) if afterwards else self._judge().status if name == "verify" else "passed"
        status = worst([found, *(trouble.status for trouble in self._result.troubles[known:])])
        done = Phase(name, status, round(time.time() - began, 3), began)
        self._result = replace(self._result, phases=[*self._result.phases, done])
        self._observe(Progress("phase", name, status, done.seconds))
        return status

    async def _recover(self, phase: str, error: BaseException) -> None:
        """Undoes faults that were cut short, and looks for a death: a step often fails before the engine says why."""
        workload = self.phases.events.workload
        steps = [(workload.heal, _TIDYING_SECONDS)] if workload else []
        for step, seconds in steps if isinstance(error, Death) else [*steps, (self.rig.check, 3.0)]:
            cause = await self.supervisor.watch("", step(), self.supervisor.limit(seconds), lambda: ("", ""))
            if cause and (isinstance(cause, Death) or step != self.rig.check):
                self._add(cause, phase)

    async def _collect(self) -> None:
        if not self._collected:
            self._collected = True
            await self._phase("collect", self._gather())

    async def _gather(self) -> None:
        self._red_logs = await logs_of_red_tests(
            self.rig.families, self._findings.tests.tests if self._findings else ()
        )
        await self._script_or_default("collect")

    async def pause(self) -> Result:
        await self._collect()
        await self.family.pause()
        result = self._report(final=False)
        self.supervisor.signal = None
        return result

    async def finish(self, *, closing: bool) -> tuple[Result, bool]:
        """`closing`: the verdict has only just been reached, so what comes until the end counts.

        Also says whether all of the run is gone.
        """
        so_far = self._so_far()
        with suppress(OSError):
            self.context.files.save_verdict(so_far)
            remove_reports(self.context.results)
        self._closing = closing and so_far.passed and self.phases.round.can_be_spoiled
        await self._collect()
        await self._phase("down", self._down(), afterwards=self._remove_everything)
        if (number := self.supervisor.signal) and not any(trouble.signal for trouble in self._result.troubles):
            self._add(Interrupted(number), "down")
        result = self._report(final=True)
        if not self._left_something:
            self.context.files.forget()
        return result, not self._left_something

    async def _down(self) -> None:
        self._down_began = time.time()
        self.phases.round.tests.resume_last_test()
        if self.context.scenario.layout.script("down"):
            await run_script(self.context, "down")
        await self._stop()

    async def _stop(self) -> None:
        if self._closing and self.context.scenario.layout.settings.settle.stop and not self.supervisor.signal:
            self._stopped_cleanly = await self.rig.stop(self._down_began)

    async def _remove_everything(self, seconds: float) -> Status:
        """Whatever down.sh did. What cannot be removed here is left to the watchdog."""
        current = self.phases.round

        async def sweep() -> None:
            await together(self.rig.down(), *([current.drain()] if self._closing else []))

        self.phases.events.stop_following()
        # The engine may still be carrying out what a command asked of it before it was ended.
        for step in (self.context.processes.end, *[sweep] * (1 + self.supervisor.has_cut_short), self.rig.close):
            try:
                if not (self._left_something and step is sweep):
                    await asyncio.wait_for(step(), max(seconds, _TIDYING_SECONDS))
            except Exception as error:
                overdue = RunError("removing the run took too long; try `harness clean`")
                self._add(overdue if isinstance(error, TimeoutError) else error, "down")
                self._left_something = True
        remove_merged(self.context.files)
        if not self._closing or not self._findings:
            return "passed"
        try:
            self._findings = current.judge_the_stop(self._findings, clean=self._stopped_cleanly)
        except (RunError, OSError) as error:
            self._add(error, "down")
        return self._judge().status

    def _so_far(self, *, kept: bool = False) -> Result:
        notes = list(dict.fromkeys(self.context.notes))
        if kept and self.context.scenario.layout.implementation == "compose":
            project = self.context.env["COMPOSE_PROJECT_NAME"]
            notes.append(f"the stack is `docker compose -p {project}`")
        result = replace(
            self._result,
            notes=notes,
            part=self.context.scenario.part or UNSET,
            verified_by_script=self.phases.verified_by_script,
            file=shown(self.context.scenario.layout.main_file),
            seconds=round(time.time() - self._result.started_at, 3),
        )
        result = with_logs(self._findings.added_to(result), self._red_logs) if self._findings else result
        # Tests that were not run may well use them.
        return conclude(self.masker.within(replace(result, unused_fixtures=[]) if result.part else result))

    def _report(self, *, final: bool) -> Result:
        results, phase = self.context.results, "down" if final else "collect"
        try:
            try:
                self._learn(self.phases.round.store_calls(results, self.masker))
                self.phases.events.store(kept=not final)
            except OSError as error:
                self._add(error, phase)
            for failure in finish_evidence(self.context, self.masker, final=final):
                self._add(RunError(failure), phase)
            write_reports(result := self._so_far(kept=not final), results)
            seal(results)
        except OSError as error:
            self._add(error, phase)
            result = self._so_far(kept=not final)
            with suppress(OSError):
                remove_reports(results)
                write_reports(result, results)
        return result
