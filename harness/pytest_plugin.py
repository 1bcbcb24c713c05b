"""Scenarios as pytest items, and a fixture that starts one.

Every pytest run loads this file, as `pytest_scenario_harness`. It must load under any pytest, and import no more of
the harness until a scenario is asked for.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.run.running import RunningScenario

_SCENARIOS = ("tests", "e2e", "scenarios")
# Other projects have a tests/e2e/scenarios too. One of these, in or near a folder there, makes it ours.
_SIGNS = (
    *("../../harness.y*ml", "../../lib/harness.sh"),
    *("scenario.y*ml", "oracle.json", "verify.sh", "environment.y*ml", "tests/*.y*ml"),
)
_INVOCATION = os.urandom(6).hex()


def _was_asked_for(directory: Path, config: pytest.Config) -> bool:
    """A bare `pytest` in a repository must not begin to start containers."""
    named = (
        Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0])) for argument in config.args
    )
    return any(path in (directory, directory.parent) for path in named)


def _is_wanted(directory: Path, config: pytest.Config) -> bool:
    return (
        directory.parts[-4:-1] == _SCENARIOS
        and directory.name[0] not in "_."
        and _was_asked_for(directory, config)
        and any(any(directory.glob(sign)) for sign in _SIGNS)
    )


def _item(parent: pytest.Collector) -> pytest.Item:
    from harness.load.layout import load_layout
    from harness.load.project import Project
    from harness.model.errors import Refused

    # pytest takes no :: after a directory, and an id must work as an argument.
    item = ScenarioItem.from_parent(parent, name=parent.path.name, nodeid=parent.nodeid)
    try:
        tags = load_layout(Project.at(parent.path.parents[3]), parent.path.name).settings.tags
    except Refused:
        tags = ()  # It is refused again when it runs, which leaves the others free to.
    for marker in ("scenario", *(tag for tag in tags if not tag.startswith("_") and tag not in _PYTESTS_OWN)):
        parent.config.addinivalue_line("markers", f"{marker}: scenarios of the harness")
        item.add_marker(marker)
    return item


if hasattr(pytest, "Dir"):

    class ScenarioDirectory(pytest.Dir):  # type: ignore[misc]
        def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
            yield _item(self)
            yield from super().collect()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        return ScenarioDirectory.from_parent(parent, path=path) if _is_wanted(path, parent.config) else None

elif pytest.__version__.startswith("7."):
    _COLLECTED = pytest.StashKey[set[Path]]()

    class ScenarioFiles(pytest.File):
        def collect(self) -> Iterator[pytest.Item]:
            yield _item(self)

    def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        """pytest 7 offers only files, so the first file of a scenario stands for its directory."""
        collected = parent.config.stash.setdefault(_COLLECTED, set())
        for directory in file_path.parents:
            if directory not in collected and _is_wanted(directory, parent.config):
                collected.add(directory)
                return ScenarioFiles.from_parent(parent.session, path=directory)
        return None


# A tag of one of these names would turn a red scenario green.
_PYTESTS_OWN = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings")


class ScenarioItem(pytest.Item):
    def runtest(self) -> None:
        from harness.load.project import Project
        from harness.model.errors import Refused
        from harness.report.text import account
        from harness.run.batch import Batch, Options

        # Each image is built once for the whole session, xdist's workers included.
        invocation = os.environ.get("PYTEST_XDIST_TESTRUNUID") or f"{_INVOCATION}{id(self.session):x}"
        try:
            project = Project.at(self.path.parents[3])
            results = Path(os.environ.get("E2E_RESULTS_DIR") or project.results) / self.name
            batch = Batch(project, {self.name: set()}, Options(results=results, invocation=invocation))
            outcome = batch.run()[0]
        except Refused as refusal:
            raise pytest.fail.Exception(f"refused: {refusal}", pytrace=False) from None
        batch.pass_signal_on()
        if not outcome.result.passed:
            pytest.fail(f"{account(outcome.result)}\n\nEvidence: {outcome.directory}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"scenario {self.name}"


pytest_plugins = ["pytest_shared_scenario"]


@pytest.fixture
def start_scenario(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Callable[..., RunningScenario]]:
    """Call it with a scenario's id. The scenario is up until the test ends."""
    from harness.run import running

    root = next((path for path in request.path.parents if path.joinpath(*_SCENARIOS).is_dir()), None)

    def start(scenario_id: str, **options: Any) -> RunningScenario:
        defaults = {"repo_root": root, "results_dir": tmp_path / scenario_id}
        scenarios.append(started.enter_context(running.start_scenario(scenario_id, **defaults | options)))
        return scenarios[-1]

    scenarios: list[RunningScenario] = []
    with ExitStack() as started:
        yield start
    # pytest shows this only if the test is red.
    for scenario in scenarios:
        print(scenario.last_words())
