"""Scenarios as pytest items, and a fixture that starts one. An unrelated pytest run loads only this file."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.run.running import RunningScenario

_SCENARIOS = ("tests", "e2e", "scenarios")
_INVOCATION = pytest.StashKey[str]()


def _was_asked_for(directory: Path, config: pytest.Config) -> bool:
    """A bare `pytest` in a repository must not begin to start containers."""
    named = (
        Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0])) for argument in config.args
    )
    return any(path in (directory, directory.parent) for path in named)


@pytest.hookimpl(tryfirst=True)
def pytest_collect_directory(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if path.parts[-4:-1] == _SCENARIOS and path.name[0] != "_" and _was_asked_for(path, parent.config):
        return ScenarioDirectory.from_parent(parent, path=path)
    return None


class ScenarioDirectory(pytest.Dir):  # type: ignore[misc]
    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        from harness.load.layout import load_layout
        from harness.load.project import Project
        from harness.model.errors import Refused

        # pytest takes no :: after a directory, and an id must work as an argument.
        item = ScenarioItem.from_parent(self, name=self.path.name, nodeid=self.nodeid)
        try:
            tags = load_layout(Project.at(self.path.parents[3]), self.path.name).settings.tags
        except Refused:
            tags = ()  # It is refused again when it runs, which leaves the others free to.
        for marker in ("scenario", *(tag for tag in tags if not tag.startswith("_") and tag not in _PYTESTS_OWN)):
            self.config.addinivalue_line("markers", f"{marker}: scenarios of the harness")
            item.add_marker(marker)
        yield item
        yield from super().collect()


# A tag of one of these names would turn a red scenario green.
_PYTESTS_OWN = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings")


class ScenarioItem(pytest.Item):
    def runtest(self) -> None:
        from harness.load.project import Project
        from harness.model.errors import Refused
        from harness.report.text import account
        from harness.run.batch import Batch, Options

        # Each image is built once for the whole session, xdist's workers included.
        invocation = self.config.stash.setdefault(
            _INVOCATION, os.environ.get("PYTEST_XDIST_TESTRUNUID") or os.urandom(6).hex()
        )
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


@pytest.fixture
def start_scenario(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Callable[..., "RunningScenario"]]:
    """Call it with a scenario's id. The scenario is up until the test ends."""
    from harness.run import running

    root = next((path for path in request.path.parents if path.joinpath(*_SCENARIOS).is_dir()), None)

    def start(scenario_id: str, **options: Any) -> "RunningScenario":
        defaults = {"repo_root": root, "results_dir": tmp_path / scenario_id}
        scenarios.append(started.enter_context(running.start_scenario(scenario_id, **defaults | options)))
        return scenarios[-1]

    scenarios: list[RunningScenario] = []
    with ExitStack() as started:
        yield start
    # pytest shows this only if the test is red.
    for scenario in scenarios:
        print(scenario.last_words())
