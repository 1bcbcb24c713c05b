"""No report is green from an older command's results, and no gate because a change was missed."""

import subprocess

import pytest
from support import TRIVIAL, write

BREAKABLE = TRIVIAL | {"verify.sh": 'test -z "${BROKEN:-}"'}


@pytest.fixture
def two(repo):
    repo.scenario("a", TRIVIAL)
    repo.scenario("b", BREAKABLE)
    return repo


@pytest.mark.parametrize("first", ["a", "b"])
def test_a_result_hides_none_below_it(two, first):
    two.run("run", first, env={"E2E_RESULTS_DIR": "out"}).expect(0)
    two.run("run", "b", "--repeat=2", env={"E2E_RESULTS_DIR": "out/more", "BROKEN": "1"}).expect(1)
    two.run("report", "out").expect(1, "1 of 3 runs passed")
    two.run("run", "a", "b", env={"E2E_RESULTS_DIR": "out"}).expect(0)
    two.run("report", "out").expect(1, "2 of 4 runs passed")


@pytest.mark.parametrize(
    ("file", "command"),
    [("scenarios/b/scenario.yaml", ["--all"]), ("harness.yaml", ["a", "b"]), ("scenarios/b/oracle.json", ["a", "b"]), ("suites/s.yaml", ["--suite=s"])],
    ids=["a scenario's settings", "harness.yaml", "another scenario's oracle", "the suite"],
)  # fmt: skip
def test_a_refused_run_withdraws_older_results(two, file, command):
    two.run("run", "--all").expect(0)
    two.run("run", "--all", "--repeat=2").expect(0)
    write(two.e2e, {file: '{"typo": 1}'})
    two.run("run", *command).expect(2)
    assert not list((two.e2e / "results").rglob("result.json"))
    two.run("report", two.e2e / "results").expect(3, "0 of 2 runs passed")


def test_numbered_results_give_way_to_a_later_run(two):
    two.run("run", "b", "--repeat=2", env={"BROKEN": "1"}).expect(1)
    two.run("run", "b").expect(0)
    two.run("report", two.e2e / "results").expect(0, "1 of 1 run passed")


def test_a_refused_report_leaves_no_older_one(two):
    two.run("run", "a").expect(0)
    two.run("report", two.e2e / "results").expect(0)
    two.run("report", two.e2e / "results", "--suite=none").expect(2)
    assert not (two.root / "harness-report/report.json").exists()


def compose(**service):
    return {"compose.yaml": {"services": {"app": service}}}


USES = {
    "a mount from the root": (compose(volumes=["${REPO_ROOT}/src/a:/a:ro"]), "src/a"),
    "a mount with a default": (compose(volumes=["${SOURCE:-../../../../src}:/a"]), "src/a"),
    "a mount that a variable hides": (compose(volumes=["${SOURCE}:/a"]), "src/a"),
    "a Dockerfile elsewhere": (compose(build={"context": ".", "dockerfile": "../../../../src/a"}), "src/a"),
    "what an included file builds": ({"compose.yaml": {"include": ["../../../../deploy/compose.yaml"]}}, "src/a"),
    "a script's helper": ({"verify.sh": 'source "$REPO_ROOT"/src/a'}, "src/a"),
    "a folder that another extends": ({"verify.sh": "source $(dirname $0)/../_base/lib.sh"}, "tests/e2e/scenarios/_base/lib.sh"),
    "another scenario's file": ({"verify.sh": "source ../other/verify.sh"}, "tests/e2e/scenarios/other/verify.sh"),
    "a proto": ({"environment.yaml": "proto: {external: {file: ../../../../src/a}}"}, "src/a"),
}  # fmt: skip


@pytest.mark.parametrize("name", USES)
def test_a_change_to_what_a_scenario_uses_affects_it(repo, name):
    files, changed = USES[name]
    write(
        repo.root,
        {"src/a": "1", "lib/b": "1", "README": "1", "deploy/compose.yaml": {"services": {"a": {"build": "../src"}}}},
    )
    repo.scenario("_base", {"lib.sh": "true"})
    repo.scenario("other", TRIVIAL | {"scenario.yaml": "extends: ../_base\npaths: [lib]"})
    repo.scenario("user", TRIVIAL | {"scenario.yaml": "paths: [lib]"} | files)
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "a"],
    ):
        subprocess.run(["git", *command], cwd=repo.root, check=True)
    listing = ("list", "--changed-since=HEAD")
    assert repo.run(*listing).out == ""
    assert "user" in repo.run(*listing, env={"GITHUB_ACTIONS": "true"}).out, "no change is no comparison"
    write(repo.root, {"README": "2"})
    assert ("user" in repo.run(*listing).out) == ("hides" in name)
    write(repo.root, {changed: "false"})
    assert "user" in repo.run(*listing).out


def test_a_trigger_that_never_checks_the_change_out_is_refused(repo):
    repo.scenario("a", TRIVIAL)
    suite = "selectors: {names: [a]}\ntriggers: {pull_request_target: {}}"
    write(repo.e2e, {"harness.yaml": "github: {install: .}", "suites/s.yaml": suite})
    repo.run("workflows").expect(2, "s.yaml:2: on pull_request_target the base branch is checked out")
    repo.run("validate").expect(1, "use pull_request")
