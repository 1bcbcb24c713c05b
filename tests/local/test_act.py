"""The generated workflows in act, a real workflow engine, with stand-ins for the actions that need GitHub."""

import os
import re
import subprocess
import sys

import pytest
import yaml
from support import TRIVIAL, edit, require, tool, write

from harness.load.project import Project
from harness.workflows.sync import write_workflows

# act asks outside hosts for notices and for its own address, so it gets a network with nothing but loopback.
OFFLINE = [
    "unshare",
    "--net",
    *["--map-root-user"] * bool(os.getuid()),
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
SETTINGS = """
github:
  install: scenario-harness
  secrets: [API_KEY]
  before_install: [{run: 'test "$KEY" = for-install', env: {KEY: "${{ secrets.DEPLOY_KEY }}"}}]
  setup: [{run: 'test "$TOKEN" = for-setup', env: {TOKEN: "${{ secrets.REGISTRY_TOKEN }}"}}]
"""
SECRETS = ["--secret=API_KEY=for-scenario", "--secret=DEPLOY_KEY=for-install", "--secret=REGISTRY_TOKEN=for-setup"]
# Each has its inputs as variables. A download makes a folder for each artifact, unless there is just one.
STAND_INS = {
    "setup-python": (["python-version"], 'echo "$PYTHON_BIN" >> "$GITHUB_PATH"'),
    "upload-artifact": (["name", "path", "overwrite"], '[ "$name" = "$LOST" ] || cp -r "$path" "$ARTIFACTS/$name"'),
    "download-artifact": (
        ["pattern", "path"],
        'shopt -s nullglob; set -- "$ARTIFACTS"/$pattern; [ $# -lt 2 ] || mkdir "$path"; [ $# = 0 ] || cp -r "$@" "$path"',
    ),
}


class Act:
    def __init__(self, repo, directory):
        self.repo, self.directory = repo, directory
        self.workflows, self.artifacts = repo.root / ".github/workflows", directory / "artifacts"
        self.artifacts.mkdir(parents=True)
        self.options = []
        used = (self.workflows / "e2e-smoke.yml").read_text()
        for name, (inputs, script) in STAND_INS.items():
            step = {"shell": "bash", "run": script, "env": {key: f"${{{{ inputs.{key} }}}}" for key in inputs}}
            action = {
                "name": name,
                "inputs": {key: {} for key in inputs},
                "runs": {"using": "composite", "steps": [step]},
            }
            write(directory, {f"{name}/action.yml": action})
            self.options.append(f"--local-repository={re.search(rf'actions/{name}@.*', used)[0]}={directory / name}")

    def flatten(self):
        """act gives no result for a call two levels deep, so for the gate's sake the suite calls the family itself."""
        suite = self.workflows / "e2e-smoke.yml"
        for name in "ab":
            call = yaml.safe_load((self.workflows / f"e2e-{name}.yml").read_text())["jobs"]["run"]
            edit(suite, f"./.github/workflows/e2e-{name}.yml", f"{call['uses']}\n    with: {call['with']}")

    def run(self, lost=""):
        variables = {
            "PYTHON_BIN": os.path.dirname(sys.executable),
            "ARTIFACTS": self.artifacts,
            "LOST": lost,
            "PIP_NO_INDEX": 1,
            "HARNESS_STATE_DIR": self.repo.state,
        }
        return self.repo.run(
            *("push", "--platform=ubuntu-latest=-self-hosted", "--concurrent-jobs=1", "--container-daemon-socket=-"),
            *("--no-cache-server", "--artifact-server-addr=127.0.0.1", *self.options, *SECRETS),
            *(f"--env={name}={value}" for name, value in variables.items()),
            program=[*OFFLINE, tool("act")],
            env={name: str(self.directory) for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")},
        )

    def status(self, artifact, file="result.json"):
        return yaml.safe_load((self.artifacts / artifact / file).read_text())["status"]


@pytest.fixture
def act(repo, tmp_path):
    tool("unshare")
    require(subprocess.run([*OFFLINE, "true"], capture_output=True).returncode == 0, "`ip`, and a network namespace")
    repo.scenario("a", TRIVIAL | {"verify.sh": '[ "$API_KEY" = for-scenario ] && [ -z "${REGISTRY_TOKEN:-}" ]'})
    repo.scenario("b", TRIVIAL)
    suite = "selectors: {names: [a, b]}\ntriggers: {push: {}}"
    write(repo.e2e, {"harness.yaml": SETTINGS, "suites/smoke.yaml": suite})
    write_workflows(Project.at(repo.root))
    git = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm Start"
    repo.run("-c", git, program=["sh"]).expect(0)
    return Act(repo, tmp_path / "act")


def test_ids_and_secrets_pass_through_all_three_layers(act):
    ran = act.run()
    assert sorted(path.name for path in act.artifacts.glob("e2e-*")) == ["e2e-a", "e2e-b"], ran.said
    assert [act.status("e2e-a"), act.status("e2e-b")] == ["passed", "passed"]


def test_the_gate_is_green(act):
    act.flatten()
    act.run().expect(0, "2 of 2 runs passed")
    assert act.status("report-smoke", "report.json") == "passed"


def test_the_gate_is_red_when_a_green_job_left_no_result(act):
    act.flatten()
    act.run(lost="e2e-b").expect(1, "left no result (its job: success)")
    assert act.status("report-smoke", "report.json") == "error"


def test_a_red_scenario_fails_the_workflow_and_its_evidence_is_uploaded(act):
    act.flatten()
    act.repo.scenario("b", {"verify.sh": "echo it is wrong; exit 1"})
    act.run().expect(1, "it is wrong")
    assert act.status("e2e-b") == "failed"
