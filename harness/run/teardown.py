"""Removes what a run made when its owner no longer can. `python -m harness.run.teardown DIR` is the watchdog's call."""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.model.errors import RunError
from harness.model.result import Result, Trouble
from harness.model.verdict import conclude
from harness.store.directory import belongs_to, own_files, seal
from harness.store.layout import MARKER, RESULT
from harness.store.masking import Masker
from harness.system.locks import try_lock
from harness.system.state import Record, RunFiles


def remove_merged(files: RunFiles) -> None:
    if (record := files.record()) and record.merged_directory:
        shutil.rmtree(record.merged_directory, ignore_errors=True)


def scrub(masker: Masker, files: Iterable[Path]) -> None:
    for file in files:
        masker.scrub(file)


def forget(files: RunFiles) -> None:
    (files.path / "record.json").unlink(missing_ok=True)
    shutil.rmtree(files.path, ignore_errors=True)


def killed_result(record: Record, detail: str = "") -> Result:
    trouble = Trouble("the run's process was killed before it had a verdict", None, detail)
    seconds = round(time.time() - record.started_at, 3)
    result = Result(
        scenario=record.scenario, id=record.id, started_at=record.started_at, seconds=seconds, troubles=[trouble]
    )
    return conclude(Masker(record.mask_key, record.secret_values).within(result))


def reap(files: RunFiles) -> list[str]:
    """Returns what it removed. Raises RunError if something remains, and can then be called again."""
    from harness.system.processes import RUN_MARK, end_processes, tail_of

    try:
        turn = (files.path / "reaping").open("w")
    except FileNotFoundError:
        return []
    with turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if (record := files.record()) is None:
            forget(files)
            return []
        end_processes({RUN_MARK: record.id})
        try:
            removed = _remove_stack(record)
        finally:
            remove_merged(files)
            with suppress(OSError):
                _close_results(record, tail_of(files.path / "owner.log"))
        forget(files)
    return [f"run {record.id} of {record.scenario}", *removed]


def _remove_stack(record: Record) -> list[str]:
    for command in record.undo:
        try:
            subprocess.run(command, capture_output=True, timeout=120, check=True)
        except (OSError, subprocess.SubprocessError) as error:
            raise RunError(f"`{' '.join(command)}` failed: {error}") from None
    if not record.project:
        return []
    from harness.stack.engine import connect, engine_errors
    from harness.stack.sweep import sweep

    with engine_errors():
        api = connect(timeout=20)
        removed = sweep(api, record.id, record.project, Path(record.results))
        # A request that the run made as it died may land after the first pass.
        time.sleep(0.3)
        return removed + sweep(api, record.id, record.project)


def _close_results(record: Record, detail: str) -> None:
    from harness.report.files import write_reports

    results = Path(record.results)
    if not belongs_to(results, record.id) or (lock := try_lock(results / MARKER)) is None:
        return
    try:
        scrub(Masker(record.mask_key, record.secret_values), own_files(results))
        if not (results / RESULT).exists():
            write_reports(killed_result(record, detail), results)
        seal(results)
    finally:
        os.close(lock)


def reap_dead_runs() -> list[str]:
    """One that cannot be removed now is left for `harness clean`, which says why."""
    removed = []
    for files in RunFiles.all():
        if not files.alive:
            with suppress(RunError):
                removed += reap(files)
    return removed


def clean() -> list[str]:
    """Also finds, by label, what is left of runs whose private directory is gone, as after a reboot."""
    removed = [name for files in RunFiles.all() if not files.alive for name in reap(files)]
    from harness.stack.engine import HOME_LABEL, RUN_LABEL, connect, engine_errors, home
    from harness.stack.sweep import labelled, sweep

    try:
        api = connect()
    except RunError:
        return removed
    with engine_errors():
        for run_id in {item.labels[RUN_LABEL] for item in labelled(api, f"{HOME_LABEL}={home()}")}:
            if not RunFiles.of(run_id).alive:
                removed += sweep(api, run_id, None)
    return removed


if __name__ == "__main__":
    reap(RunFiles(Path(sys.argv[1])))
