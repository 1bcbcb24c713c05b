"""Runs scenarios, side by side as far as `jobs` and their order allow."""

import os
import signal
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.lifecycle.troubles import Interrupted, trouble_from
from harness.load.project import Project
from harness.load.scenario import Scenario
from harness.model.errors import Problems, Refused
from harness.model.progress import Progress
from harness.model.result import Result, Trouble
from harness.model.settings import Settings
from harness.model.verdict import conclude
from harness.owner.client import Handle, Outcome, kept_runs
from harness.owner.reaper import reap_dead_runs
from harness.report.files import write_reports
from harness.run.checks import load_checked
from harness.run.part import only_tests
from harness.run.recording import Recorder
from harness.run.selection import Chosen, Selection, choose
from harness.store.directory import claim, seal, withdraw
from harness.system.paths import shown
from harness.system.signals import taking_signals
from harness.system.state import new_id


@dataclass(frozen=True)
class Options:
    """`jobs` is how many scenarios run at once, and `test_jobs` how many Tests within each."""

    jobs: int | None = None
    test_jobs: int = 1
    repeat: int = 1
    keep: bool = False
    phases: tuple[str, ...] = ()
    build: bool = True
    tests: tuple[str, ...] = ()
    results: Path | None = None
    invocation: str = field(default_factory=new_id)


@dataclass(frozen=True)
class _Job:
    scenario: Scenario
    label: str
    results: Path
    id: str
    phases: tuple[str, ...]


def _chosen_results(options: Options) -> Path | None:
    return options.results or (Path(given) if (given := os.environ.get("E2E_RESULTS_DIR")) else None)


def select(repo_root: str | Path | None, selection: Selection, options: Options) -> tuple[Project, Chosen]:
    """If it is refused, any scenario may have been meant, unless only ids were given."""
    root = Project.root_of(repo_root)
    try:
        return (project := Project.at(root)), choose(project, selection)
    except Refused:
        bare = Project(root, Settings())
        meant = selection.ids if selection.ids and selection == Selection(selection.ids) else bare.scenario_ids()
        withdraw(_chosen_results(options) or bare.results, meant)
        raise


class Batch:
    """`after` has each scenario to run, with those that must have passed first."""

    def __init__(self, project: Project, after: Mapping[str, set[str]], options: Options) -> None:
        self.signal: int | None = None
        self._project = project
        self._after = after
        self._options = options
        self._invocation = options.invocation if options.build else None
        self._handles: set[Handle] = set()
        self._jobs = self._plan()

    def _plan(self) -> list[_Job]:
        """Everything is loaded before anything starts."""
        options, problems, jobs = self._options, Problems(), []
        chosen = _chosen_results(options)
        withdraw(chosen or self._project.results, self._after)
        alone = len(self._after) == options.repeat == 1
        for name in self._after:
            directory = chosen if chosen and alone else (chosen or self._project.results) / name
            try:
                scenario = load_checked(self._project, name)
                scenario = only_tests(scenario, options.tests) if options.tests else scenario
                phases = self._phases(name)
            except Refused as refusal:
                problems += refusal.problems
                continue
            for turn in range(1, options.repeat + 1):
                label = name if options.repeat == 1 else f"{name}.{turn}"
                jobs.append(
                    _Job(
                        scenario,
                        label,
                        directory if options.repeat == 1 else directory.with_name(label),
                        new_id(),
                        phases,
                    )
                )
        problems.refuse_if_any()
        return jobs

    def _phases(self, name: str) -> tuple[str, ...]:
        """None for a whole run. With `--keep` or `--test`, a kept stack gets a new round."""
        options, phases = self._options, self._options.phases
        is_round = options.keep or (options.tests and options.repeat == 1)
        kept = bool((phases or is_round) and kept_runs(self._project, name))
        if phases and "up" not in phases and not kept:
            raise Refused.because(f"no run of {name} is kept; start one with --keep or --phase up")
        if kept and "up" in phases:
            raise Refused.because(
                f"a run of {name} is kept already; go on with a later --phase, or run `harness down {name}`"
            )
        return phases or (("run_workload", "verify") if kept else ())

    def interrupt(self, number: int) -> None:
        self.signal = self.signal or number
        for handle in list(self._handles):
            handle.interrupt(number)

    def pass_signal_on(self) -> None:
        """For a caller that is a program of its own: the runs have tidied up, and it too was told to stop."""
        if self.signal:
            signal.raise_signal(self.signal)

    @contextmanager
    def _pool(self, size: int) -> Iterator[ThreadPoolExecutor]:
        with ThreadPoolExecutor(size) as pool:
            try:
                yield pool
            except BaseException:
                # Nobody is left to hear their verdicts.
                self.interrupt(signal.SIGHUP)
                raise

    def run(
        self,
        observe: Callable[[str, Progress], None] = lambda *_: None,
        finished: Callable[[str, Outcome], None] = lambda *_: None,
    ) -> list[Outcome]:
        reap_dead_runs()
        limit = self._options.jobs or self._project.settings.jobs
        waiting = list(self._jobs)
        outcomes: dict[str, Outcome] = {}
        running: dict[Future[Outcome], _Job] = {}
        with taking_signals(self.interrupt), Recorder.of(self._project) as recorder, self._pool(limit) as pool:
            for job in (job for job in waiting if not job.phases):
                recorder.scheduled(job.id, "scenario", job.scenario.id)
            while waiting or running:
                unfinished = {job.scenario.id for job in (*waiting, *running.values())}
                ready = [job for job in waiting if unfinished.isdisjoint(self._after[job.scenario.id])]
                for job in ready[: limit - len(running)]:
                    waiting.remove(job)
                    red = {o.result.scenario for o in outcomes.values() if o.exit_code} & self._after[job.scenario.id]
                    running[pool.submit(self._run, job, sorted(red), observe, recorder)] = job
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    job = running.pop(future)
                    outcomes[job.label] = future.result()
                    finished(job.label, outcomes[job.label])
        return [outcomes[job.label] for job in self._jobs]

    def _run(self, job: _Job, red: list[str], observe: Callable[[str, Progress], None], recorder: Recorder) -> Outcome:
        def progress(event: Progress) -> None:
            recorder.progress(job.id, event)
            observe(job.label, event)

        if self.signal:
            outcome = _not_run(job, trouble_from(Interrupted(self.signal), None))
        elif red:
            outcome = _not_run(job, Trouble(f"was not run, because it follows {red[0]}, which did not pass"))
        else:
            try:
                outcome = self._drive(job, progress, recorder)
            except Exception as error:
                if isinstance(error, Refused) and len(self._jobs) == 1:
                    recorder.withdraw(job.id)
                    raise
                outcome = Outcome(_unrun_result(job, trouble_from(error, None)), job.results)
        recorder.finished(job.id, "scenario", outcome.result, job.scenario.tests, job.scenario.secret_values)
        if not outcome.has_verdict:
            recorder.withdraw(job.id)
        return outcome

    def _drive(self, job: _Job, progress: Callable[[Progress], None], recorder: Recorder) -> Outcome:
        options = self._options
        keep = (options.keep or bool(job.phases)) and "down" not in job.phases
        if job.phases and "up" not in job.phases:
            handle = Handle.attach(*kept_runs(self._project, job.scenario.id)[-1])
        else:
            handle = Handle.start(
                self._project, job.scenario, job.results, self._invocation, options.test_jobs, job.id, keep=keep
            )
        self._handles.add(handle)
        if self.signal:
            handle.interrupt(self.signal)
        if not job.phases:
            recorder.running(job.id, "scenario", job.scenario.id)
        try:
            return handle.drive(job.phases, progress, keep=keep, scenario=job.scenario)
        finally:
            self._handles.discard(handle)


def _unrun_result(job: _Job, why: Trouble) -> Result:
    return conclude(
        Result(scenario=job.scenario.id, id=job.id, troubles=[why], file=shown(job.scenario.layout.main_file))
    )


def _not_run(job: _Job, why: Trouble) -> Outcome:
    """It still gets a result, or an older one could pass for this run's."""
    result = _unrun_result(job, why)
    try:
        directory, lock = claim(job.results.absolute(), job.id, job.scenario.id)
    except Refused:
        return Outcome(result, job.results)
    write_reports(result, directory)
    seal(directory)
    os.close(lock)
    return Outcome(result, directory)
