import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from servers import running_app
from support import Repo, eventually, require

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@cache
def has_engine():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "version"], capture_output=True).returncode == 0


@pytest.fixture(autouse=True)
def state(monkeypatch, tmp_path):
    """Nothing of the machine or of a real Actions job reaches a test, and each has its own runs."""
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "HARNESS_", "E2E_", "COMPOSE_"))]:
        monkeypatch.delenv(name)
    directory = Path(tempfile.mkdtemp(prefix="harness-test-", dir="/tmp"))
    monkeypatch.setenv("HARNESS_STATE_DIR", str(directory))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    yield directory
    shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture
def repo(request, tmp_path, state):
    """Its path has a space. Every test that uses it also checks that nothing was left behind."""
    uses_engine = request.node.get_closest_marker("engine")
    require(not uses_engine or has_engine(), "a Docker engine")
    made = Repo(tmp_path / "my répo", state)
    yield made
    try:
        eventually(lambda: not made.processes(), 5)
        assert not list(state.glob("run-*"))
        assert not (uses_engine and made.on_engine())
    except AssertionError:
        made.run("down")
        made.run("clean")
        raise
    logs = "".join(log.read_text() for log in made.e2e.glob("results/*/logs/up.log")) if uses_engine else ""
    if built := set(re.findall(r"scenario-harness-build:\w+", logs)):
        # Their tags go by this repository's path, so nothing would use them again. The layers stay as cache.
        subprocess.run(["docker", "image", "rm", "--no-prune", *built], capture_output=True)


@pytest.fixture
def app():
    with running_app() as server:
        yield server
