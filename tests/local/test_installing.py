"""How a generated job, and the shim, get the harness and the secrets that this needs."""

import shlex
import sys

import pytest
import yaml
from support import TRIVIAL, edit, tool, write

import harness
from harness.load.project import Project
from harness.workflows.sync import write_workflows

SETTINGS = """
github:
  before_install:
    - uses: ./.github/actions/keys
      with:
        install: true
        key: ${{ secrets['DEPLOY_KEY'] || 'secrets.QUOTED' }}
  install: ./vendor/harness  # A submodule.
  checkout: {submodules: true, fetch-depth: 1, token: "${{ secrets.reader || secrets.github_token }}"}
  secrets: [READER]
  setup: [{run: login, env: {TOKEN: "secrets.PLAIN ${{ format('{{{0}}}', secrets.REGISTRY_TOKEN) }}"}}]
"""
SUITE = "selectors: {names: [s]}\ntriggers: {pull_request: {}}\nonly_affected: true"


@pytest.fixture
def private(repo):
    repo.scenario("s", TRIVIAL)
    write(repo.e2e, {"harness.yaml": SETTINGS, "suites/smoke.yaml": SUITE})
    write_workflows(Project.at(repo.root))
    return repo


def jobs(repo, name):
    return yaml.safe_load((repo.root / f".github/workflows/{name}.yml").read_text())["jobs"]


def programs(directory, scripts):
    for name, script in scripts.items():
        (write(directory, {name: f"#!/bin/sh\n{script}\n"}) / name).chmod(0o755)
    return directory


def test_every_job_can_install_a_private_copy_and_the_scenario_gets_only_its_own_secrets(private):
    suite, scenario = jobs(private, "e2e-smoke"), jobs(private, "_scenario-custom")["scenario"]
    for call in (suite["run-s"], jobs(private, "e2e-s")["run"]):
        assert list(call["secrets"]) == ["DEPLOY_KEY", "READER", "REGISTRY_TOKEN"]
    for job, depth in ((suite["plan"], 0), (suite["gate"], 1), (scenario, 1)):
        checkout, _, keys, install = job["steps"][:4]
        assert (checkout["with"]["submodules"], int(checkout["with"]["fetch-depth"])) == ("true", depth)
        assert (keys["uses"], install["name"]) == ("./.github/actions/keys", "Install the harness")
    assert [list(step["env"]) for step in scenario["steps"] if step.get("id") == "run"] == [["READER"]]
    assert harness.validate(repo_root=private.root) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (".github/workflows/e2e-s.yml", "      DEPLOY_KEY: ${{ secrets.DEPLOY_KEY }}\n", "", "secret DEPLOY_KEY, so"),
        (".github/workflows/_scenario-custom.yml", "secrets.REGISTRY_TOKEN", "secrets.OTHER", "secret OTHER, so"),
        ("tests/e2e/harness.yaml", "fetch-depth: 1", "path: sub", "check out another in before_install"),
        ("tests/e2e/harness.yaml", "uses: ./.github/actions/keys", "run: echo ${{ secrets.A }}", "as code"),
    ],
    ids=["not passed", "not declared", "path", "expression"],
)
def test_a_secret_that_would_be_empty_and_a_step_that_cannot_work_are_reported(private, file, old, new, message):
    edit(private.root / file, old, new)
    private.run("validate").expect(1, message)


@pytest.mark.parametrize(
    ("config", "env", "installers"),
    [
        ("", {}, ["pip uv", "uv ./vendor/harness"]),
        ("break-system-packages = true", {"PIP_DEFAULT_TIMEOUT": "9"}, ["pip uv", "uv ./vendor/harness"]),
        ("", {"FAILS": "uv ./vendor/harness"}, ["pip uv", "uv ./vendor/harness", "pip ./vendor/harness"]),
        ("", {"FAILS": "pip uv"}, ["pip uv", "pip ./vendor/harness"]),
        ("index-url = http://127.0.0.1:1/simple?a.cert=", {}, ["pip ./vendor/harness"]),
        ("", {"PIP_NO_INDEX": "1"}, ["pip ./vendor/harness"]),
        ("", {"PIP_CONSTRAINT": "pins.txt"}, ["pip ./vendor/harness"]),
    ],
    ids=["plain", "hosted", "uv fails", "no uv", "private index", "no index", "constraints"],
)
def test_uv_installs_only_where_pip_has_no_say(private, tmp_path, config, env, installers):
    """The real pip reads its settings. Stand-ins note each install, so that nothing is fetched."""
    note = 'for last; do :; done; echo "%s $last" >> "$RUNNER_TEMP/asked"; [ "%s $last" != "$FAILS" ] || exit 1'
    uv = programs(tmp_path / "download", {"uv": note % ("uv", "uv")})
    python = f"""
    [ "$3" = install ] || exec {shlex.quote(sys.executable)} "$@"
    {note % ("pip", "pip")}
    [ "$last" != uv ] || {{ mkdir "$RUNNER_TEMP/uv"; cp -r {uv} "$RUNNER_TEMP/uv/bin"; }}
    """
    path = programs(tmp_path / "bin", {"python": python})
    for name in ("grep", "mkdir", "cp"):
        (path / name).symlink_to(tool(name))
    write(tmp_path, {"pip.conf": f"[global]\n{config}\n"})
    private.env = {"PATH": str(path), "RUNNER_TEMP": str(tmp_path), "PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
    step = jobs(private, "e2e-smoke")["gate"]["steps"][3]
    private.run("-e", "-c", step["run"], program=[tool("bash")], env=env | step["env"]).expect(0)
    assert (tmp_path / "asked").read_text().splitlines() == installers


def test_the_shim_finds_the_requirement_with_a_sed_that_is_not_gnus(private, tmp_path):
    path = programs(tmp_path / "bin", {"sed": f'exec {tool("sed")} --posix "$@"', "python3": "exit 7"})
    for name in ("bash", "dirname", "cat", "tr", "sort"):
        (path / name).symlink_to(tool(name))
    ran = private.run("tests/e2e/run-scenario.sh", "s", program=[tool("bash")], env={"PATH": str(path)})
    ran.expect(7, "Installing the harness from ./vendor/harness\n")
