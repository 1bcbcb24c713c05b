"""The phases that a scenario's scripts may replace, and what those scripts call back for."""

from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from harness.families.context import Context
from harness.lifecycle.events import RoundEvents
from harness.lifecycle.live_oracle import Judged
from harness.lifecycle.round import Round
from harness.matching.json import NOT_JSON, decode_object
from harness.model.errors import Refused, RunError, Unmet
from harness.model.result import Trouble
from harness.store import layout as names
from harness.store.results import read_result
from harness.system.output import with_last_line
from harness.system.processes import script_command, tail_of

_VERDICT_KEYS = ("passed", "ok", "success", "status", "result", "verdict", "outcome")
_FAILED = ("false", "failed", "fail", "failure", "error", "red")


async def run_script(context: Context, phase: str) -> None:
    log, own_result = context.log(phase), context.results / f"script-{names.RESULT}"
    try:
        code = await context.processes.logged(script_command(context.directory / f"{phase}.sh"), log)
    finally:
        has_result = (context.results / names.RESULT).exists()
        for name in (names.RESULT, names.SUMMARY):
            with suppress(FileNotFoundError):
                (context.results / name).replace(context.results / f"script-{name}")
    if code:
        how = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        said = tail_of(log)
        raise (Unmet if phase == "verify" and code > 0 else RunError)(with_last_line(f"{phase}.sh {how}", said), said)
    if has_result and _verdict_in(own_result) is False:
        raise Unmet(f"{phase}.sh wrote a {names.RESULT} that says that it failed", tail_of(own_result))


def _verdict_in(file: Path) -> bool | None:
    """That of a result in a script's own format. The harness's is judged as a whole."""
    with suppress(OSError, *NOT_JSON):
        said = decode_object(file.read_bytes().removeprefix(BOM_UTF8))
        words = [str(said[key]).lower() for key in _VERDICT_KEYS if said.get(key) is not None]
        if words and not {"schema_version", "troubles"} <= said.keys():
            return not any(word in _FAILED for word in words)
    return None


class RoundPhases:
    """`run_workload` and `verify` of one round, by script or by default."""

    def __init__(self, context: Context, current: Round, events: RoundEvents) -> None:
        self.round = current
        self.events = events
        self.verified_by_script = False
        self._context = context
        self._has_default_run = False
        self._failure: RunError | None = None
        self._log_after_oracle: int | None = None

    async def run_workload(self) -> None:
        self.round.is_used = True
        if self._context.scenario.part:
            await self.round.tests.run()
            return
        await self.events.follow_source()
        await self.round.tests.set_up()
        if not self._context.scenario.layout.script("run_workload"):
            await self.default_workload()
            return
        try:
            await run_script(self._context, "run_workload")
        except RunError:
            if not isinstance(self._failure, Unmet):
                raise
        # A default workload that was cut short expects fewer events, so the script cannot excuse it.
        if self._failure:
            raise self._failure
        layout = self._context.scenario.layout
        written, script = layout.yaml("workload"), layout.script("run_workload")
        if written and script and written.parent == script.parent and not self._has_default_run:
            raise RunError("workload.yaml was not run; call `run_default_phase run_workload` in run_workload.sh")

    async def default_workload(self) -> None:
        self._has_default_run = True
        self._failure = RunError("run_workload.sh ended before the default workload that it started")
        try:
            await self.round.run_workload()
        except RunError as failure:
            self._failure = failure
            raise
        self._failure = None

    async def verify(self) -> None:
        scenario, layout = self._context.scenario, self._context.scenario.layout
        self.round.is_used, self.verified_by_script, self.events.judgements = True, False, []
        if scenario.part:
            await self.round.tests.run()
            await self.round.verify(only_tests_act=True)
            return
        await self.events.follow_source()
        await self.round.tests.run()
        judging = self._verify_script() if layout.script("verify") else self.oracle() if scenario.oracle else None
        others_act = scenario.workload or layout.script("run_workload") or layout.script("verify")
        await self.round.verify(judging, only_tests_act=not others_act)

    async def oracle(self, capture: Path | None = None) -> Judged:
        return await self.events.judge(capture, lambda: bool(self._failure) or self.round.tests.is_red)

    async def oracle_for_script(self, capture: Path | None) -> Judged:
        judged = await self.oracle(capture)
        self._log_after_oracle = self._context.log("verify").stat().st_size + len(judged.reason.encode()) + 1
        return judged

    async def _verify_script(self) -> None:
        own_result = self._context.results / f"script-{names.RESULT}"
        own_result.unlink(missing_ok=True)
        try:
            await run_script(self._context, "verify")
            self.verified_by_script = True
        except Unmet:
            # If it ended on the oracle's verdict, it has nothing to add.
            said_more = self._context.log("verify").stat().st_size != self._log_after_oracle
            if said_more or self.events.deciding.status == "passed":
                raise
        finally:
            with suppress(Refused):
                self._adopt(own_result)
        if self._context.scenario.oracle and not self.events.judgements and not _verdict_in(own_result):
            if any((folder / names.EXPECTED).exists() for folder in (self._context.results, self._context.directory)):
                await self.oracle()
            else:
                self._context.notes.append(
                    f"oracle.json was not evaluated, since the workload left no {names.EXPECTED}"
                )

    def _adopt(self, file: Path) -> None:
        """The script ran `harness oracle` itself."""
        result = read_result(file)
        if result.oracle or result.status != "passed":
            trouble = Trouble(result.reason, "verify", status=result.status)
            self.events.judgements.append(
                Judged(result.oracle, trouble if result.troubles or not result.oracle else None)
            )
