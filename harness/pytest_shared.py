"""The `shared_scenario` fixture.

Every pytest run loads this file, as `pytest_shared_scenario`. It must load under any pytest, and import no more of the
harness until a scenario is asked for.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from harness.run.running import RunningScenario
    from harness.run.shared import SharedScenario

_Stacks = dict[tuple[Path, str], "SharedScenario"]


def _fail_for(found: list[str]) -> None:
    if found:
        pytest.fail("\n".join(found), pytrace=False)


class ScenariosOfTest:
    def __init__(self, stacks: _Stacks, root: Path | None, directories: pytest.TempPathFactory) -> None:
        self._stacks = stacks
        self._root = root
        self._directories = directories
        self._in_use: dict[SharedScenario, RunningScenario] = {}

    def __call__(self, scenario_id: str, *, repo_root: str | Path | None = None) -> RunningScenario:
        from harness.load.project import Project
        from harness.run.shared import SharedScenario

        project = Project.find(repo_root or self._root)
        if (key := (project.root, scenario_id)) not in self._stacks:
            # Each image is built once for all of xdist's workers.
            invocation = os.environ.get("PYTEST_XDIST_TESTRUNUID") or os.urandom(6).hex()
            self._stacks[key] = SharedScenario(
                project, scenario_id, lambda: self._directories.mktemp(scenario_id), invocation
            )
        if (shared := self._stacks[key]) not in self._in_use:
            self._in_use[shared] = shared.begin_test()
        return self._in_use[shared]

    def check(self) -> None:
        found = (("\n".join(shared.check()), running) for shared, running in self._in_use.items())
        _fail_for([f"{text}\nEvidence: {running.results_dir}" for text, running in found if text])

    def close(self) -> None:
        for running in self._in_use.values():
            running.close_clients()
        self.check()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """After a test that raised nothing. Left to the teardown, it would count as passed, with an error beside it."""
    if isinstance(scenarios := getattr(item, "funcargs", {}).get("shared_scenario"), ScenariosOfTest):
        scenarios.check()


@pytest.fixture(scope="session")
def _shared_stacks() -> Iterator[_Stacks]:
    stacks: _Stacks = {}
    yield stacks
    found: list[str] = []
    with ExitStack() as closing:
        for shared in stacks.values():
            closing.callback(lambda one: found.extend(one.close()), shared)
    _fail_for(found)


@pytest.fixture
def shared_scenario(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, _shared_stacks: _Stacks
) -> Iterator[ScenariosOfTest]:
    """Call it with a scenario's id. Its stack is started once, and this test gets fresh calls, rows and fixtures."""
    root = next((path for path in request.path.parents if (path / "tests/e2e/scenarios").is_dir()), None)
    scenarios = ScenariosOfTest(_shared_stacks, root, tmp_path_factory)
    yield scenarios
    scenarios.close()
