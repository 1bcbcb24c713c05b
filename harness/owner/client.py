"""A run, as seen by whoever drives it."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.lifecycle.plan import RunPlan
from harness.load.project import Project
from harness.load.scenario import Scenario
from harness.model.errors import Refused, RunError
from harness.model.progress import Observer
from harness.model.result import Result
from harness.model.scenario import MAIN_PHASES
from harness.owner.channel import Channel, OwnerGone
from harness.owner.messages import Advance, Answer, Finish, Interrupt, Keep, Request, Resume, Start
from harness.owner.reaper import killed_result, own_result, reap, reap_dead_runs
from harness.store.directory import claim
from harness.system.state import PHASE_MARK, RUN_MARK, Record, RunFiles, new_id

# Actions ends a cancelled job after five minutes.
_LEAVING_SECONDS = 240


@dataclass(frozen=True)
class Outcome:
    """`phases` are those that were asked for, if not all."""

    result: Result
    directory: Path
    kept: bool = False
    phases: tuple[str, ...] = ()

    @property
    def has_verdict(self) -> bool:
        """A part of a run that went well, and was not asked to verify, has none."""
        spoiled = any(trouble.phase in (None, *self.phases) for trouble in self.result.troubles)
        spoiled |= "run_workload" in self.phases and any(test.status != "passed" for test in self.result.tests)
        return not self.phases or "verify" in self.phases or spoiled

    @property
    def exit_code(self) -> int:
        return self.result.exit_code if self.has_verdict else 0


def _own_variables() -> dict[str, str]:
    """Under an outer run's mark, an owner would be killed before it could tidy up."""
    return {name: value for name, value in os.environ.items() if name not in (RUN_MARK, PHASE_MARK)}


def kept_runs(project: Project, scenario_id: str | None = None) -> list[tuple[RunFiles, Record]]:
    """Oldest first."""
    return [(files, record) for files, record in runs_of(project, scenario_id) if files.kept]


def runs_of(project: Project, scenario_id: str | None) -> list[tuple[RunFiles, Record]]:
    found = [(files, record) for files in RunFiles.all() if (record := files.record())]
    own = [run for run in found if run[1].repo_root == str(project.root) and scenario_id in (None, run[1].scenario)]
    return sorted(own, key=lambda run: run[1].started_at)


class Handle:
    def __init__(
        self, files: RunFiles, record: Record, channel: Channel, owner: subprocess.Popen[bytes] | None
    ) -> None:
        self.record = record
        self.directory = Path(record.results)
        self.interrupted = False
        self._files = files
        self._channel = channel
        self._owner = owner

    @classmethod
    def start(
        cls,
        project: Project,
        scenario: Scenario,
        results: Path,
        invocation: str | None,
        test_jobs: int,
        run_id: str = "",
        *,
        keep: bool = False,
    ) -> "Handle":
        run_id, secrets = run_id or new_id(), scenario.secret_values
        with ExitStack() as ours:
            directory, results_lock = claim(results.absolute(), run_id, scenario.id)
            ours.callback(os.close, results_lock)
            record = Record(
                run_id,
                scenario.id,
                str(project.root),
                str(directory),
                time.time(),
                secrets,
                os.urandom(16).hex(),
                f"{os.getpid()}:{threading.get_ident()}",
            )
            files, alive = RunFiles.create(record)
            ours.callback(os.close, alive)
            control = ours.enter_context(socket.socket(socket.AF_UNIX))
            try:
                control.bind(str(files.socket))
            except OSError as error:
                files.forget()
                raise Refused.at(
                    files.socket, f"cannot be a socket: {error}; set HARNESS_STATE_DIR to a short path"
                ) from None
            control.listen()
            lifeline, theirs = socket.socketpair()
            descriptors = [ours.enter_context(theirs).fileno(), control.fileno(), alive, results_lock]
            log = ours.enter_context((files.path / "owner.log").open("wb"))
            owner = subprocess.Popen(
                [sys.executable, "-P", "-m", "harness.owner.server", *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=descriptors,
                env=_own_variables(),
                start_new_session=True,
            )
        channel = Channel(lifeline)
        channel.tell(Start(RunPlan(scenario, project.settings, files, invocation, test_jobs, keep)))
        return cls(files, record, channel, owner)

    @classmethod
    def attach(cls, files: RunFiles, record: Record) -> "Handle":
        try:
            return cls(files, record, Channel.to(str(files.socket)), None)
        except OSError:
            raise Refused.because(f"the kept run of {record.scenario} has just ended") from None

    def interrupt(self, number: int) -> None:
        self.interrupted = True
        self._channel.tell(Interrupt(number))

    def ask(self, request: Request[Answer]) -> Answer:
        try:
            return self._channel.ask(request)
        except OwnerGone:
            raise RunError(f"the run of {self.record.scenario} has ended") from None
        except (RunError, Refused):
            raise
        except BaseException:
            # Its answer is still to come, and would be taken for that of the next request.
            self.interrupt(signal.SIGINT)
            self._channel.tell(Finish())
            self._channel.await_close()
            raise

    def drive(
        self, phases: Sequence[str], observe: Observer, *, keep: bool, scenario: Scenario | None = None
    ) -> Outcome:
        """All phases if none is named. `scenario` is given to a kept run, whose files may have been edited."""
        main = tuple(name for name in MAIN_PHASES if name in phases or not phases)
        try:
            if self._owner is None:
                self._channel.ask(Resume(scenario if main else None, _own_variables(), main))
            if main:
                self._channel.ask(Advance(main), observe)
            # An interrupted run is never newly kept: whoever cancels it wants it gone.
            keep = keep and not (self.interrupted and self._owner)
            result = self._channel.ask(
                Keep() if keep else Finish(closing=bool(self._owner) and "verify" in main), observe
            )
            if not keep:
                self._channel.await_close()
        except OwnerGone:
            result, keep = self._after_death(), False
        finally:
            self._channel.close()
        if self._owner and not keep:
            self._owner.wait()
        elif self._owner:
            # It lives on, and is no longer this process's to wait for.
            self._owner.returncode = 0
        return Outcome(result, self.directory, keep, tuple(phases))

    def _after_death(self) -> Result:
        if self._owner:
            self._owner.wait()
        with suppress(RunError):
            reap(self._files)
        return own_result(self.record) or killed_result(self._files, self.record)


def bring_down(project: Project, scenario_id: str | None) -> tuple[list[str], list[str]]:
    """Finishes kept runs, waits for those that are tidying up, and reaps killed ones. As `reap_dead_runs`."""
    removed, failures = [], []
    runs = runs_of(project, scenario_id)
    for files, record in runs:
        if files.kept and not record.leaving:
            result = Handle.attach(files, record).drive(["down"], lambda _: None, keep=False).result
            removed.append(f"the kept run of {record.scenario}")
            failures += [trouble.message for trouble in result.troubles if trouble.phase == "down"]
        deadline = time.monotonic() + _LEAVING_SECONDS
        while record.leaving and files.alive and time.monotonic() < deadline:
            time.sleep(0.05)
        if record.leaving and files.alive:
            failures.append(f"the run of {record.scenario} is still tidying up")
    reaped, stuck = reap_dead_runs(files for files, _ in runs)
    return removed + reaped, failures + stuck
