"""Removes what a run made when its owner no longer can. `python -m harness.owner.reaper DIR` is the watchdog's call."""

import fcntl
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness.lifecycle.workspace import remove_merged
from harness.model.errors import Refused, RunError
from harness.model.result import Result, Trouble
from harness.model.verdict import conclude
from harness.store.directory import belongs_to, gather_logs, own_files, seal
from harness.store.layout import MARKER, RESULT
from harness.store.masking import Masker
from harness.store.results import read_result
from harness.store.scrubbing import scrub
from harness.system.locks import try_lock
from harness.system.state import RUN_MARK, Record, RunFiles


def own_result(record: Record) -> Result | None:
    """A script may have left another run's result in the directory."""
    with suppress(Refused):
        if (result := read_result(Path(record.results, RESULT))).id == record.id:
            return result
    return None


def killed_result(files: RunFiles, record: Record) -> Result:
    from harness.system.processes import tail_of

    said = Masker(record.mask_key, record.secret_values).text(tail_of(files.path / "owner.log"))
    result, phase = Result(scenario=record.scenario, id=record.id, started_at=record.started_at), None
    with suppress(Refused):
        result, phase = read_result(files.verdict), "down"
    trouble = Trouble(
        f"the run's process was killed before it had {'tidied up' if phase else 'a verdict'}", phase, said
    )
    return conclude(
        replace(result, troubles=[*result.troubles, trouble], seconds=round(time.time() - record.started_at, 3))
    )


def reap(files: RunFiles) -> list[str]:
    """Returns what it removed. Raises RunError if something remains, and can then be called again."""
    from harness.system.processes import end_processes

    try:
        turn = (files.path / "reaping").open("w")
    except FileNotFoundError:
        return []
    with turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if (record := files.record()) is None:
            files.forget()
            return []
        end_processes({RUN_MARK: record.id})
        try:
            removed = _remove_stack(record)
        finally:
            remove_merged(files)
            with suppress(OSError):
                _close_results(files, record)
        files.forget()
    return [f"run {record.id} of {record.scenario}", *removed]


def _remove_stack(record: Record) -> list[str]:
    from harness.system.processes import run_undo

    run_undo(record.undo)
    if not record.project:
        return []
    from harness.stack.engine import connect, engine_errors
    from harness.stack.sweep import sweep

    with engine_errors():
        api = connect(record.engine_variables, timeout=20)
        removed = sweep(api, record.id, record.project, record)
        # A request that the run made as it died may land after the first pass.
        time.sleep(0.3)
        return removed + sweep(api, record.id, record.project)


def _close_results(files: RunFiles, record: Record) -> None:
    from harness.report.files import write_reports

    results = Path(record.results)
    if not belongs_to(results, record.id) or (lock := try_lock(results / MARKER)) is None:
        return
    try:
        masker = Masker(record.mask_key, record.secret_values)
        gather_logs(results)
        scrub(masker, own_files(results), results)
        if own_result(record) is None:
            write_reports(killed_result(files, record), results)
        seal(results)
    finally:
        os.close(lock)


def reap_dead_runs(runs: Iterable[RunFiles] | None = None) -> tuple[list[str], list[str]]:
    """What was removed, and why anything could not be."""
    removed, failures = [], []
    for files in RunFiles.all() if runs is None else runs:
        try:
            removed += [] if files.alive else reap(files)
        except RunError as error:
            failures.append(f"{files.path} is not yet removed: {error}")
    return removed, failures


def clean() -> tuple[list[str], list[str]]:
    """Also finds, by label, what is left of runs whose private directory is gone, as after a reboot."""
    from harness.stack.engine import HOME_LABEL, RUN_LABEL, connect, engine_errors, home
    from harness.stack.sweep import labelled, sweep

    removed, failures = reap_dead_runs()
    try:
        api = connect(os.environ)
    except RunError:
        return removed, failures
    with engine_errors():
        for run_id in {item.labels[RUN_LABEL] for item in labelled(api, f"{HOME_LABEL}={home()}")}:
            if not RunFiles.of(run_id).alive:
                removed += sweep(api, run_id, None)
    return removed, failures


if __name__ == "__main__":
    reap(RunFiles(Path(sys.argv[1])))
