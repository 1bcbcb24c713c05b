"""What each phase does: its script, or its default."""

import os
import shutil
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.families.base import Family
from harness.model.errors import Refused, RunError, Unmet
from harness.model.progress import Observer
from harness.model.result import EXIT_CODES, Fault, Result, ServiceState, Trouble
from harness.model.scenario import MAIN_PHASES
from harness.run.listeners import Listeners, fixed_ports
from harness.run.live_oracle import Judged, LiveOracle
from harness.run.source_log import SourceLog
from harness.run.workspace import CA_FILE
from harness.store import layout as names
from harness.store.results import read_result
from harness.system.output import with_last_line
from harness.system.processes import script_command, tail_of
from harness.system.waiting import together
from harness.system.warmup import import_meanwhile

if TYPE_CHECKING:
    from harness.declarative.session import TestSession

_WORKLOAD_OUTPUTS = (names.EXPECTED, names.EMITTED, names.SOURCE, names.ACTUAL)


class Phases:
    """Gathers what the phases find."""

    def __init__(self, family: Family, observe: Observer, test_jobs: int) -> None:
        self.family = family
        self.context = family.context
        self.listeners = Listeners(family)
        self.session: TestSession | None = None
        self.judged: list[Judged] = []
        self.faults: list[Fault] = []
        self.services: list[ServiceState] = []
        self.verified_by_script = False
        self._observe = observe
        self._test_jobs = test_jobs
        self._source: SourceLog | None = None
        self._capture_start = 0
        self._workloads = 0
        self._workload_has_run = False
        self._workload_failure: RunError | None = None
        self._expects_fixed_rows = False

    async def run(self, phase: str) -> None:
        if phase == "up":
            await self._prepare()
        elif phase == "run_workload":
            await self._begin_workload()
        if phase == "verify":
            await self._verify()
        elif phase == "run_workload" and self.context.scenario.layout.script(phase):
            await self._workload_script()
        elif self.context.scenario.layout.script(phase):
            await self._script(phase)
        elif phase != "down":  # The lifecycle removes everything after it, script or no script.
            await self.default(phase)
        if phase in MAIN_PHASES:
            await self.family.check()

    async def default(self, phase: str) -> None:
        if phase == "up":
            await self.family.up()
        elif phase == "run_workload":
            await self._default_workload()
        elif phase == "collect":
            self.services = await self.family.collect()
        elif phase == "down":
            await self.family.down()
        else:
            raise RunError(f"'{phase}' is not a phase")

    async def _prepare(self) -> None:
        context, scenario = self.context, self.context.scenario
        if scenario.tests.tests or scenario.tests.environment:
            from harness.declarative.session import TestSession

            self.session = TestSession(
                scenario.tests,
                context.settings,
                scenario.layout.settings.settle,
                context.addresses,
                self._observe,
                jobs=self._test_jobs,
                execute=self.family.execute,
            )
            self.session.create_authority(context.files.path / CA_FILE)
        await self.family.prepare(fixed_ports(scenario))
        await self.listeners.start(self.session)
        await self.family.arm()
        if scenario.workload:
            over_http = any(step.emit and step.emit.to.http for _, step in scenario.workload.walk())
            import_meanwhile("jinja2", *["aiohttp"] * over_http)

    async def _begin_workload(self) -> None:
        """In a kept run, nothing that an earlier workload caused may count again."""
        context, again = self.context, self._workloads > 0
        self._workloads += 1
        self.faults, self._workload_failure, self._workload_has_run, self._expects_fixed_rows = [], None, False, False
        if again:
            for name in _WORKLOAD_OUTPUTS:
                (context.results / name).unlink(missing_ok=True)
            if self.listeners.capture:
                self.listeners.capture.clear()
            elif (capture := context.results / names.CAPTURE).exists():
                # A container may have made it, as another user.
                with suppress(PermissionError):
                    os.truncate(capture, 0)
                self._capture_start = capture.stat().st_size
        self.forget_tests()
        await self._follow_source(from_now=again)

    def forget_tests(self) -> None:
        if self.session:
            self.session.start_over(self.context.scenario.tests, self.context.scenario.layout.settings.settle)

    async def _follow_source(self, *, from_now: bool) -> None:
        if self._source:
            self._source.stop()
        source = self.context.scenario.layout.settings.source
        self._source = SourceLog(self.family, source, from_now=from_now) if source else None
        if self._source:
            await self._source.start()

    async def _workload_script(self) -> None:
        """A default workload that was cut short expects fewer events, so the script cannot excuse it."""
        try:
            await self._script("run_workload")
        except RunError:
            if not isinstance(self._workload_failure, Unmet):
                raise
        if self._workload_failure:
            raise self._workload_failure
        if self.context.scenario.workload and not self._workload_has_run:
            self.context.notes.append("workload.yaml was not run: run_workload.sh does not call run_default_phase")

    async def _default_workload(self) -> None:
        self._workload_has_run = True
        self._workload_failure = RunError("run_workload.sh ended before the default workload that it started")
        try:
            if workload := self.context.scenario.workload:
                from harness.workload.steps import Stage, WorkloadRun

                read_source = self._source.read if self._source else lambda: None
                again, sinks = self._workloads > 1, self.listeners.sinks
                stage = Stage(self.family, sinks, self._capture_start, again, self.faults, self._tests, read_source)
                await WorkloadRun(workload, stage).run()
            await self._tests()
        except RunError as failure:
            self._workload_failure = failure
            raise
        self._workload_failure = None

    async def _tests(self, only: list[str] | None = None) -> None:
        if self.session:
            await self.session.run(only)

    async def _verify(self) -> None:
        if self._source is None:
            await self._follow_source(from_now=False)
        await self._tests()
        judging: list[Awaitable[object]] = [self.session.settle()] if self.session else []
        if self.context.scenario.layout.script("verify"):
            judging.append(self._verify_script())
        elif self.context.scenario.oracle:
            judging.append(self.oracle())
        await together(*judging)

    def forget_verdict(self) -> None:
        self.judged, self.verified_by_script = [], False

    async def _verify_script(self) -> None:
        try:
            await self._script("verify")
            self.verified_by_script = True
        except Unmet as failure:
            # If it ended on the oracle's verdict, it has nothing to add.
            if self._deciding.status == "passed" or not failure.detail.endswith(self._deciding.reason[-200:]):
                raise
        finally:
            if self.context.scenario.oracle and not self.judged:
                self.context.notes.append("oracle.json was not evaluated: verify.sh does not call run_oracle_verify")

    async def oracle(self, capture: Path | None = None) -> Judged:
        capture = capture or self.context.results / names.CAPTURE
        expected, fixed = self.context.results / names.EXPECTED, self.context.directory / names.EXPECTED
        if fixed.exists() and (self._expects_fixed_rows or not expected.exists()):
            self._expects_fixed_rows = True
            shutil.copyfile(fixed, expected)
        live = LiveOracle(self.context, self.listeners.capture, self._source, self._capture_start, self.faults)
        judged = await live.judge(capture)
        self.judged.append(judged)
        return judged

    @property
    def _deciding(self) -> Judged:
        """Of several judgements, the worst; of equals, the last."""
        return max(reversed(self.judged), key=lambda judged: EXIT_CODES[judged.status], default=Judged())

    def statuses(self) -> list[str]:
        return [self._deciding.status, *(self.session.statuses() if self.session else ())]

    def added_to(self, result: Result) -> Result:
        oracle, trouble, _ = self._deciding
        return replace(
            result,
            oracle=oracle,
            troubles=[trouble, *result.troubles] if trouble else result.troubles,
            verified_by_script=self.verified_by_script,
            faults=self.faults,
            services=self.services,
        )

    async def _script(self, phase: str) -> None:
        context, log = self.context, self.context.log(phase)
        try:
            code = await context.processes.logged(script_command(context.directory / f"{phase}.sh"), log)
        finally:
            self._keep_script_reports(phase)
        if code:
            how = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
            said = tail_of(log)
            failure = Unmet if phase == "verify" and code > 0 else RunError
            raise failure(with_last_line(f"{phase}.sh {how}", said), said)

    def _keep_script_reports(self, phase: str) -> None:
        results = self.context.results
        for name in (names.RESULT, names.SUMMARY):
            if (results / name).exists():
                kept = (results / name).replace(results / f"script-{name}")
                if name == names.RESULT and phase == "verify":
                    with suppress(Refused):
                        self._adopt(kept)

    def _adopt(self, file: Path) -> None:
        """The script ran `harness oracle` itself."""
        result = read_result(file)
        if result.oracle or result.status != "passed":
            trouble = Trouble(result.reason, "verify", status=result.status)
            self.judged.append(Judged(result.oracle, trouble if result.troubles or not result.oracle else None))

    async def close(self) -> None:
        if self._source:
            self._source.stop()
        await self.listeners.stop()
        if self.session:
            await self.session.close()

    def store_evidence(self, *, final: bool) -> None:
        results, frozen = self.context.results, self._deciding.frozen
        if config := self.context.scenario.layout.files.get(names.ORACLE):
            shutil.copyfile(config, results / names.ORACLE)
        if final and frozen and frozen.path.exists():
            usual = results / names.CAPTURE
            frozen.store(
                usual if frozen.path == usual or not usual.exists() else results / names.JUDGED, results / names.LATE
            )
            if (results / names.LATE).exists():
                self.context.notes.append(f"more came after the wait had ended, and was not judged; see {names.LATE}")
