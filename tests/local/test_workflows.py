import json
import shutil
import subprocess
import sys

import pytest
from actions import Actions
from support import ROOT, TRIVIAL, edit, tool, write

import harness
from harness.load.project import Project
from harness.workflows.scaffold import add_scenario, initialise

SUITE = "selectors: {tags: [smoke]}\ntriggers: {pull_request: {}}\n"
TAGGED = TRIVIAL | {"scenario.yaml": "tags: [smoke]"}


def git(repo, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=repo.root, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(repo):
    git(repo, "init", "-q")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Start")
    return git(repo, "rev-parse", "HEAD")


def test_a_fresh_repository_passes_its_starter_and_the_linters(repo):
    shutil.rmtree(repo.root / "tests")
    repo.run("init").expect(0, "Next: harness run starter")
    settings = "  secrets: [TOKEN, GITHUB_TOKEN]\n  permissions: {packages: read}\n  inputs: {IMAGE_TAG: {default: it's}}\n  setup: [{run: make image}]\n"
    settings += (
        "  checkout: {submodules: true, token: '${{ secrets.READER }}'}\n  before_install: [{run: make wheel}]\n"
    )
    write(repo.e2e, {"harness.yaml": (repo.e2e / "harness.yaml").read_text() + settings})
    write(repo.e2e, {"suites/pr.yaml": SUITE + "only_affected: true\nafter: {web: [starter]}"})
    repo.run("new", "web").expect(2, "'web' is not in this suite")
    write(repo.e2e, {"suites/pr.yaml": SUITE + "only_affected: true"})
    for arguments in (["web"], ["otlp-a"], ["kind-a"], ["1e3", "--family", "custom"]):
        repo.run("new", *arguments).expect(0)
    repo.run("new", "web").expect(2, "has this name already")
    repo.run("run", "starter", "otlp-a", "1e3").expect(0)
    repo.run("--repo-root", ".", program=[sys.executable, "tests/e2e/lib/check_scenarios.py"]).expect(0, "no problems")
    repo.run("workflows", "--check").expect(0)
    commit(repo)
    assert "results" not in git(repo, "ls-files")
    repo.run(program=[tool("actionlint")]).expect(0)
    repo.run("--offline", ".", program=[tool("zizmor")]).expect(0)


@pytest.fixture
def wired(repo):
    initialise(str(repo.root), adopt=False)
    add_scenario(Project.at(repo.root), "web", None)
    assert harness.validate(repo_root=repo.root) == []
    return repo


NAMED, FAMILY, SMOKE = (f".github/workflows/{name}.yml" for name in ("e2e-web", "_scenario-compose", "e2e-smoke"))
WEB = "tests/e2e/scenarios/web"
ORPHAN = "on: push\njobs: {a: {uses: ./.github/workflows/_scenario-compose.yml, with: {scenario_id: gone}}}"


@pytest.mark.parametrize(
    ("file", "old", "new", "place", "message"),
    [
        (f"{WEB}/compose.yaml", None, None, WEB, "a compose scenario needs compose.yaml"),
        (
            "tests/e2e/harness.yaml",
            "github:",
            "required_files: {compose: [agent.yaml]}\ngithub:",
            WEB,
            "needs agent.yaml, which harness.yaml requires",
        ),
        (
            "tests/e2e/scenarios/starter/workload.yaml",
            None,
            None,
            "starter",
            "run_workload has no script and no default",
        ),
        (
            f"{WEB}/tests/health.yaml",
            "status:",
            "state:",
            "health.yaml:6",
            "unknown key 'state' in 'http'; did you mean 'status'?",
        ),
        (f"{WEB}/compose.yaml", "./www:", "./wwww:", "compose.yaml:5", "mounts ./wwww, which web does not have"),
        (NAMED, None, None, WEB, "web has no workflow e2e-web.yml; run `harness workflows`"),
        (
            ".github/workflows/e2e-gone.yml",
            None,
            ORPHAN,
            "e2e-gone.yml:1",
            "is orphaned: there is no scenario or suite 'gone'",
        ),
        (NAMED, "permissions:", "permissions: [", "e2e-web.yml:", "is not valid YAML"),
        (NAMED, "  workflow_call: {}\n", "", "e2e-web.yml:3", "cannot be called by a suite"),
        (
            FAMILY,
            "workflow_call",
            "workflow_dispatch",
            "e2e-web.yml:10",
            "calls _scenario-compose.yml, which cannot be called",
        ),
        (FAMILY, "exec harness run", "echo", "_scenario-compose.yml:", "has no step that runs the scenario"),
        (
            NAMED,
            "scenario_id: web",
            "scenario_id: starter",
            "e2e-web.yml:12",
            "passes the id 'starter', and must pass 'web'",
        ),
        (NAMED, "scenario_id: web", "scenario: web", "e2e-web.yml:10", "does not pass 'scenario_id'"),
        (NAMED, "_scenario-compose", "_scenario-custom", "e2e-web.yml:8", "must call _scenario-compose.yml"),
        (NAMED, "workflows/_scenario", "workflows/lib/_scenario", "e2e-web.yml:10", "calls a workflow in a subfolder"),
        (".github/workflows/lib/_scenario-x.yml", None, ORPHAN, "_scenario-x.yml:1", "is in a subfolder"),
        (
            SMOKE,
            "    name: web\n",
            "    strategy: {matrix: {a: [1]}}\n",
            "e2e-smoke.yml:",
            "job run-web expands a matrix",
        ),
        (SMOKE, "    name: web\n", "    if: false\n", WEB, "no suite with an automatic trigger reaches web"),
        (SMOKE, "    name: web\n", "    timeout-minutes: 5\n", "e2e-smoke.yml:", "it cannot have 'timeout-minutes'"),
        (
            SMOKE,
            "e2e-web.yml",
            "e2e-starter.yml",
            "e2e-smoke.yml:",
            "does not call e2e-web.yml, which its suite selects",
        ),
        (
            SMOKE,
            "  pull_request: {}\n  push:\n    branches:\n    - main\n",
            "",
            WEB,
            "no suite with an automatic trigger reaches web",
        ),
        ("tests/e2e/suites/smoke.yaml", "[smoke]", "[smok]", "smoke.yaml:1", "the tag 'smok' matches nothing"),
    ],
    ids=range(22),
)
def test_each_planted_problem_is_found(wired, file, old, new, place, message):
    if new is None:
        (wired.root / file).unlink()
    elif old is None:
        write(wired.root, {file: new})
    else:
        edit(wired.root / file, old, new)
    problems = list(map(str, harness.validate(repo_root=wired.root)))
    assert any(place in problem and message in problem for problem in problems), problems


def test_a_scenario_may_give_its_reason_for_being_in_no_suite(wired):
    wired.scenario("lone", TRIVIAL)
    wired.run("workflows", "--check").expect(1, "e2e-lone.yml: is missing")
    wired.run("workflows").expect(0)
    wired.run("validate").expect(1, "reaches lone", "1 problem")
    wired.scenario("lone", {"scenario.yaml": "manual: needs a GPU"})
    wired.run("validate").expect(0)


def test_only_generated_files_are_rewritten_or_removed(wired):
    mine = (wired.root / NAMED).read_text().partition("\n")[2] + "# mine\n"
    write(wired.root, {NAMED: mine})
    edit(wired.root / SMOKE, "timeout-minutes: 10", "timeout-minutes: 11")
    shutil.rmtree(wired.e2e / "scenarios/starter")
    wired.run("workflows").expect(
        0, "wrote .github/workflows/e2e-smoke.yml", "removed .github/workflows/e2e-starter.yml"
    )
    assert (wired.root / NAMED).read_text() == mine


def test_a_suite_past_githubs_limit_is_refused_with_the_remedy(wired):
    for number in range(48):
        wired.scenario(f"s{number}", TAGGED)
    wired.run("workflows").expect(2, "calls 52 workflows, and GitHub allows 50; split it")


def test_our_own_shims_are_the_ones_that_init_writes():
    shims = ROOT / "harness/workflows/templates/shims"
    for file in (*shims.rglob("*.sh"), *shims.rglob("*.py")):
        assert (ROOT / "tests/e2e" / file.relative_to(shims)).read_text() == file.read_text()


def listed(repo, *arguments):
    return "".join(row["id"] for row in json.loads(repo.run("list", "--json", *arguments).expect(0).out))


def test_selection_by_suite_shard_and_change(repo):
    repo.scenario("_base", TRIVIAL)
    for name, settings in {
        "a": "paths: [src/**]",
        "b": "paths: [none]\nextends: ../_base",
        "c": "paths: [none]",
        "d": "",
    }.items():
        repo.scenario(name, TRIVIAL | {"scenario.yaml": f"tags: [{name}]\n{settings}"})
    repo.scenario("c", {"compose.yaml": "services: {x: {build: ../../../../image}}"})
    repo.scenario("e", {"scenario.yaml": "paths: [none]", "compose.yaml": "services: {x: {build: ../../../..}}"})
    write(
        repo.e2e,
        {
            "suites/one.yaml": "selectors: {tags: [a]}",
            "suites/two.yaml": "include: [one]\nselectors: {names: [b]}\nafter: {a: [b]}",
        },
    )
    assert [listed(repo, "--suite", "two"), listed(repo, "--tag", "c")] == ["ab", "c"]
    assert [listed(repo, "--suite", "two", "--all", "--shard", f"{n}/2") for n in (1, 2)] == ["abd", "ce"]
    commit(repo)
    for file, affected in {
        "src/deep/x": "ad",
        "image/x": "cd",
        "tests/e2e/scenarios/_base/x": "abcd",
        "tests/e2e/lib/x": "abcd",
        ".github/x": "",
    }.items():
        write(repo.root, {file: "new"})
        assert listed(repo, "--changed-since", "HEAD") == affected + "e", file
        (repo.root / file).unlink()
    repo.run("run", "--all", "--changed-since", "nope").expect(2, "cannot tell what changed")
    repo.scenario("b", {"verify.sh": "false"})
    repo.run("run", "--suite", "two", "-j", 2).expect(3, "a: was not run, because it follows b")


@pytest.fixture
def actions(repo, tmp_path):
    for name in "ab":
        repo.scenario(name, TAGGED)
    write(
        repo.e2e,
        {
            "suites/smoke.yaml": SUITE + "only_affected: true\n",
            "harness.yaml": "github: {install: .}",
            ".gitignore": "results",
        },
    )
    repo.run("workflows").expect(0)
    return Actions(repo, tmp_path / "runner", commit(repo))


def test_the_generated_jobs_all_green(actions):
    write(actions.repo.root, {"product": "changed"})
    assert actions.run("e2e-smoke.yml") == {
        "plan": "success",
        "run-a": "success",
        "run-b": "success",
        "gate": "success",
    }
    assert "2 of 2 runs passed" in actions.summaries[-1]


def test_the_generated_jobs_with_one_red_and_one_not_affected(actions):
    actions.repo.scenario("b", {"verify.sh": "echo '::error::forged ##[error]too'; exit 1"})
    assert actions.run("e2e-smoke.yml") == {
        "plan": "success",
        "run-a": "skipped",
        "run-b": "failure",
        "gate": "failure",
    }
    assert "not b (failed); 1 scenario skipped as not affected" in actions.summaries[-1]
    assert actions.outputs["run"]["status"] == "failed"
    errors = [command for command in actions.commands if command.startswith("::error")]
    assert len(errors) == 1
    assert errors[0].startswith("::error file=tests/e2e/scenarios/b/scenario.yaml,title=b failed::verify.sh exited")
    assert "::group::b: verify.log" in actions.commands


def test_the_gate_is_red_when_a_result_is_missing(actions):
    write(actions.repo.root, {"product": "changed"})
    actions.lost_artifacts = ["e2e-a"]
    assert actions.run("e2e-smoke.yml")["gate"] == "failure"
    assert "left no result" in actions.summaries[-1]


@pytest.mark.parametrize(
    ("needs", "code"),
    [
        ({"run-a": "success", "run-b": "success"}, 0),
        ({"run-a": "success", "run-b": "skipped"}, 3),
        ({"run-a": "success", "run-b": "cancelled"}, 3),
        ({"run-a": "success", "run-b": None}, 3),
        ({"run-a": "success"}, 3),
        ({"plan": "failure", "run-a": "success", "run-b": "success"}, 3),
    ],
)
def test_the_gate_does_not_trust_green_results_alone(actions, needs, code):
    actions.repo.run("run", "--all", "-j", 2).expect(0)
    context = json.dumps({job: {"result": result, "outputs": None} for job, result in needs.items()})
    actions.repo.run("report", "tests/e2e/results", "--suite", "smoke", "--needs", context).expect(code)
