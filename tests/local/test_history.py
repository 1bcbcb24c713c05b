import json
import sys

from support import TRIVIAL, finish, write

RECORDER = """
import sys, time
from harness.load.project import Project
from harness.model.resources import TestPlan
from harness.model.result import Result
from harness.run.recording import Recorder

with Recorder.of(Project.find()) as recorder:
    for number in range(50):
        name = f"{sys.argv[1]}-{number}"
        recorder.running(name, "scenario", name)
        time.sleep(0.005)
        if sys.argv[1] != "doomed":
            recorder.finished(name, "scenario", Result(scenario=name, status="passed"), TestPlan())
print(flush=True)
time.sleep(60 * (sys.argv[1] == "doomed"))
"""


def history(repo, *arguments, **options):
    return json.loads(repo.run("history", "--json", *arguments, **options).expect(0).out)


def test_eight_processes_record_at_once_and_one_is_killed(repo):
    doomed, *others = [repo.spawn("-c", RECORDER, name, program=[sys.executable]) for name in ("doomed", *"abcdefg")]
    doomed.stdout.readline()
    assert [finish(process).said for process in others] == ["\n"] * 7
    assert len(history(repo, "--status", "running", "--limit", 999)) == 50
    doomed.kill()
    finish(doomed)
    assert sorted(entry["status"] for entry in history(repo, "--limit", 999)) == ["error"] * 50 + ["passed"] * 350


def test_filters_trends_and_pruning(repo):
    repo.scenario("steady", TRIVIAL)
    repo.scenario("shaky", TRIVIAL | {"verify.sh": 'echo >> count; test "$(wc -l < count)" != 2'})
    repo.run("run", "--all", "--repeat", 3).expect(1)
    assert [(t["name"], t["runs"], t["passed"]) for t in history(repo, "--flaky")] == [("shaky", 3, 2)]
    repo.run("history", "--stats").expect(0, "66%", "100%")
    (red,) = history(repo, "shaky", "--status", "failed", "--since", "1d")
    repo.run("show", red["id"][:8]).expect(0, "shaky failed: verify.sh exited")
    repo.run("show", "nothing").expect(2)
    repo.run("history", "--delete", red["id"]).expect(0, "deleted: 1")
    repo.run("history", "--prune-older-than", "1h").expect(0, "deleted: 0")
    repo.run("history", "--prune-to", 4).expect(0, "deleted: 1")
    repo.run("run", "steady", env={"HARNESS_HISTORY_LIMIT": "2"}).expect(0)
    assert len(history(repo)) == 2


def test_resources_are_stored_as_evaluated_and_once(repo, app):
    spec = {"request": {"http": {"method": "GET", "url": "{{ env.URL }}"}}, "expect": {"http": {"status": 200}}}
    suite = {"kind": "TestSuite", "name": "all", "spec": {"selectors": {"names": ["one"]}}}
    write(repo.root, {"t/one.json": {"kind": "Test", "spec": spec}, "t/all.json": suite})
    printed = [json.loads(repo.run("test", "t", "--json", env={"URL": app.url}).expect(0).out) for _ in range(2)]
    assert json.loads(repo.run("show", printed[0]["id"], "--json").out) == printed[0]
    assert [len(history(repo, "--kind", kind)) for kind in ("run", "testsuite", "test", "Test", "TestSuite")] == [
        2,
        2,
        2,
        1,
        1,
    ]
    repo.run("show", history(repo, "--kind", "Test")[0]["id"]).expect(0, app.url)


def test_trouble_with_history_changes_no_verdict(repo):
    repo.scenario("s", TRIVIAL)
    write(repo.e2e, {"results/history.sqlite3": "not a database, " * 100})
    repo.run("run", "s").expect(0, "history was not recorded")
    repo.run("history").expect(2, "cannot be used for history")
