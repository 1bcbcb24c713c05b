"""The oracle alone: on files, or on a stored run."""

import gc
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from harness.evidence.follow import fragments_file, read_lines
from harness.evidence.rows import LINE_SUFFIXES, Line, RowsWriter, raw_batches
from harness.load.documents import load
from harness.model.errors import Refused, RunError
from harness.model.oracle import OracleConfig
from harness.model.result import Result, Trouble
from harness.model.verdict import conclude
from harness.oracle.judge import Oracle, is_array
from harness.report.files import make_room, write_reports
from harness.store import layout as names
from harness.store.ownership import require_ours
from harness.store.results import read_result

StrPath = str | Path
_MUTATION = "mutate"


@contextmanager
def _without_collector() -> Iterator[None]:
    """Rows hold no cycles, and looking for some among millions of them takes a tenth of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def judge(
    config: StrPath,
    expected: StrPath,
    actual: StrPath,
    *,
    source: StrPath | None = None,
    results_dir: StrPath | None = None,
    mutate: bool = False,
) -> Result:
    """Compares rows in files. With `results_dir`, stores the reports and the evidence there."""
    directory = Path(results_dir) if results_dir else None
    files = {names.ORACLE: Path(config), names.EXPECTED: Path(expected), names.CAPTURE: Path(actual)}
    files |= {names.SOURCE: Path(source)} if source else {}
    result = Result(scenario="oracle", started_at=time.time(), file=str(config))
    if directory:
        is_input = any(_same_file(file, directory / names.ACTUAL) for file in files.values())
        make_room(directory, *[] if is_input else [names.ACTUAL])
    try:
        result = _judged(result, files, directory, mutate=mutate)
    except (Refused, RunError) as refusal:
        if directory:
            with suppress(OSError):
                write_reports(conclude(replace(result, troubles=[Trouble(str(refusal))])), directory)
        raise
    result = replace(result, seconds=round(time.time() - result.started_at, 3))
    if directory:
        _store_inputs(directory, files)
        write_reports(result, directory)
    return result


def judge_stored(results_dir: StrPath, *, mutate: bool = False) -> Result:
    """Judges a run's evidence again. All else that the run found still counts."""
    directory = Path(results_dir)
    if not (directory / names.ORACLE).is_file():
        raise Refused.at(directory, f"has no {names.ORACLE}; give the results directory of a scenario with an oracle")
    stored = [names.ORACLE, names.EXPECTED, names.EMITTED, names.SOURCE]
    files = {name: directory / name for name in stored if name == names.EXPECTED or (directory / name).exists()}
    files[names.CAPTURE] = directory / (names.JUDGED if (directory / names.JUDGED).exists() else names.CAPTURE)
    if not (directory / names.MARKER).exists() and directory.parent.name != names.ROUNDS:
        require_ours(directory, (*names.REPORTS, names.ACTUAL), "directory")
    has_result = (directory / names.RESULT).exists()
    result = read_result(directory / names.RESULT) if has_result else Result(scenario="oracle", started_at=time.time())
    result = replace(result, troubles=[trouble for trouble in result.troubles if trouble.phase != _MUTATION])
    result = _judged(result, files, directory, mutate=mutate)
    write_reports(result, directory)
    return result


def _judged(result: Result, files: dict[str, Path], directory: Path | None, *, mutate: bool) -> Result:
    config, capture = load(files[names.ORACLE], OracleConfig).value, files[names.CAPTURE]
    if not capture.exists():
        raise Refused.at(capture, "does not exist, so there is nothing to judge")
    with _without_collector():
        oracle = Oracle(config, files[names.EXPECTED], files.get(names.EMITTED))
        if names.SOURCE in files:
            oracle.read_source(files[names.SOURCE])
        try:
            oracle.require_source("give --source")
        except RunError as error:
            raise Refused.at(files[names.ORACLE], str(error)) from None
        selected: list[Line] = []
        rows_file = directory / names.ACTUAL if directory else None
        is_input = rows_file and any(_same_file(file, rows_file) for file in files.values())
        oracle.start_capture(None if is_input else rows_file, selected.extend if mutate else None)
        try:
            oracle.read_capture(capture)
            verdict = oracle.verdict(capture, result.faults)
        finally:
            oracle.discard()
    name = config.scenario if config.scenario and result.scenario == "oracle" else result.scenario
    result = replace(result, scenario=name, oracle=verdict)
    return conclude(_mutated(result, oracle, selected) if mutate else result)


def _mutated(result: Result, oracle: Oracle, selected: Sequence[Line]) -> Result:
    from harness.oracle.mutate import Mutator, slipped

    assert result.oracle
    if not result.oracle.passed:
        return replace(result, notes=[*result.notes, "nothing was mutated: that needs a capture that passes"])
    mutations = list(Mutator(oracle.expectation, selected).mutations())
    weak = [Trouble(why, _MUTATION, status="failed")] if (why := slipped(mutations)) else []
    return replace(result, oracle=replace(result.oracle, mutations=mutations), troubles=[*result.troubles, *weak])


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _store_inputs(directory: Path, files: dict[str, Path]) -> None:
    """So that the directory can be judged again. Where another file has one of the names, nothing is copied."""
    inputs = {name: file for name, file in files.items() if not _same_file(file, directory / name)}
    if fragments_file(files[names.CAPTURE]).exists() and names.CAPTURE in inputs:
        inputs[fragments_file(Path(names.CAPTURE)).name] = fragments_file(files[names.CAPTURE])
    note = directory / names.COPIES
    ours = note.read_text().split() if note.exists() else []
    for name in ours:
        if not any(_same_file(directory / name, file) for file in files.values()):
            (directory / Path(name).name).unlink(missing_ok=True)
    note.unlink(missing_ok=True)
    if not inputs or any((directory / name).exists() for name in inputs):
        return
    note.write_text("\n".join(inputs))
    for name, file in inputs.items():
        _copy_as(file, directory / name)


def _copy_as(file: Path, target: Path) -> None:
    """An array may have to become lines, or lines an array."""
    if target.suffix == ".json" and file.suffix in LINE_SUFFIXES:
        batches = ([line for line in lines if line.strip()] for lines in read_lines(file))
    elif target.suffix == ".ndjson" and is_array(file):
        batches = ([bytes(row).replace(b"\n", b" ") for row in rows] for rows in raw_batches(file))
    else:
        shutil.copyfile(file, target)
        return
    writer = RowsWriter(target)
    for lines in batches:
        writer.write(lines)
    writer.close()
