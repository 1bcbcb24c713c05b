"""Running scenarios from Python. The command and the pytest plugin stand on the same parts."""

from collections.abc import Sequence
from pathlib import Path

from harness.model.errors import Refused
from harness.model.result import Result
from harness.run.batch import Batch, Options, select
from harness.run.selection import Selection


def run_scenarios(
    ids: Sequence[str] = (),
    *,
    suite: str | None = None,
    tags: Sequence[str] = (),
    jobs: int | None = None,
    repo_root: str | Path | None = None,
    results_dir: str | Path | None = None,
    build: bool = True,
) -> list[Result]:
    """All scenarios, unless some are chosen. A red run is a result; only invalid files raise Refused."""
    if isinstance(ids, str) or isinstance(tags, str):
        raise Refused.because("give a list of ids or tags; for one scenario, call run_scenario")
    options = Options(jobs=jobs, build=build, results=Path(results_dir) if results_dir else None)
    batch = Batch(*select(repo_root, Selection(ids, (suite,) if suite else (), tuple(tags)), options), options)
    outcomes = batch.run()
    batch.pass_signal_on()
    return [outcome.result for outcome in outcomes]


def run_scenario(
    scenario_id: str, *, repo_root: str | Path | None = None, results_dir: str | Path | None = None, build: bool = True
) -> Result:
    return run_scenarios([scenario_id], repo_root=repo_root, results_dir=results_dir, build=build)[0]
