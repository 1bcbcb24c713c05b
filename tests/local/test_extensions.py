import json
import subprocess
import sys

import pytest
from http_tests import fixture, step
from support import EXACT, QUICK, ROOT, SINK, edit, event, write

ENVIRONMENT = """
kind: Environment
spec:
  services:
    - {id: echo, kind: line, mode: mocked, address: "echo:7", fixtures: [{when: {line: {text: {$regex: ^ping}}}, then: {line: {text: pong}}}]}
"""
TEST = """
kind: Test
spec:
  request: {line: {address: "echo:7", text: ping 1}}
  expect: {line: {text: %s}, calls: [{service_id: echo, count: 1, line: {text: ping 1}}]}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", target, ROOT / "examples/extension"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return {"PYTHONPATH": str(target)}


def test_a_runner_and_a_provider(repo, site):
    mock = {
        "id": "dep",
        "kind": "http",
        "mode": "mocked",
        "address": "dep:80",
        "fixtures": [fixture("/a", delay="500ms")],
    }
    test = {"kind": "Test", "spec": step("http://dep/a") | {"timeout": "300ms"}}
    environment = {"kind": "Environment", "spec": {"services": [mock]}}
    repo.scenario("s", {"environment.yaml": environment, "tests/t.json": test, "scenario.yaml": QUICK})
    repo.run("run", "s", env=site).expect(3, "no response within 300ms")
    repo.run("run", "s", env=site | {"HARNESS_RUNNER": "unhurried"}).expect(0)
    repo.run("run", "s", env=site | {"HARNESS_PROVIDER": "blameless"}).expect(0)


def test_a_step_a_target_a_fault_and_a_sink_with_options_of_their_own(repo, site):
    workload = """
    steps:
      - {touch: a.txt, text: "{{ env.E2E_ROUND }}"}
      - fault: {hide: a.txt, for: 10ms}
      - emit: {count: 3, to: {csv: "table:7", columns: [event_id, source_id]}}
    """
    sinks = "sinks: [{name: table, protocol: csv, port: 7, columns: [event_id, source_id]}]\n"
    oracle = {"policy": "exact_once_ordered", "identity_keys": ["event_id"], "compare_keys": ["source_id"]}
    directory = repo.scenario("s", {"scenario.yaml": sinks + QUICK, "oracle.json": oracle, "workload.yaml": workload})
    repo.run("run", "s", env=site).expect(0, "3 events arrived", "after a marker")
    assert (repo.results("s") / "a.txt").read_text() == "1"
    assert [fault["kind"] for fault in repo.result("s")["faults"]] == ["hide"]
    edit(directory / "workload.yaml", "source_id]", "seq]")
    repo.run("run", "s", env=site).expect(1, "altered")
    edit(directory / "workload.yaml", "text:", "txt:")
    repo.run("run", "s", env=site).expect(2, "workload.yaml:2: unknown key 'txt'")


def test_a_parser_that_raises_is_an_error_and_not_a_loss(repo, site):
    files = {"oracle.json": EXACT, "workload.yaml": """steps: [{emit: {to: {file: app.log, line: "can't"}}}]"""}
    repo.scenario("s", files | {"scenario.yaml": SINK + QUICK + "source: {parser: logfmt, file: app.log}"})
    repo.run("run", "s", env=site).expect(3, "the parser logfmt failed with ValueError", "on the line: can't")


def test_a_protocol_a_scheduler_a_repository_and_a_parser(repo, site, app):
    http = {
        "kind": "Test",
        "spec": {"request": {"http": {"method": "GET", "url": app.url}}, "expect": {"http": {"status": 200}}},
    }
    tests = {"tests/a.json": http, "tests/b.yaml": TEST % "pong", "tests/c.yaml": TEST % "pang"}
    repo.scenario("s", tests | {"environment.yaml": ENVIRONMENT, "scenario.yaml": QUICK})
    repo.run("run", "s").expect(2, "unknown key 'line'")

    repo.env |= site | {"HARNESS_SCHEDULER": "backwards"}
    write(repo.e2e, {"harness.yaml": "repository: folder", "app.log": 'event_id=s:1 msg="a b"\n'})
    repo.run("run", "s").expect(1, 'c: text: expected "pang", got "pong"')
    ran = sorted(repo.result("s")["tests"], key=lambda test: test["started_at"])
    assert [(test["test_name"], test["status"]) for test in ran] == [("c", "failed"), ("b", "passed"), ("a", "passed")]
    assert (repo.e2e / "results/history" / repo.result("s")["id"]).exists()
    repo.run("show", "s").expect(0, "s failed")
    repo.run(
        "evidence",
        "--mode=logfmt",
        "--input=tests/e2e/app.log",
        "--output=rows.json",
        "--scenario=s",
        "--source-id=app",
    ).expect(0)
    assert json.loads((repo.root / "rows.json").read_text()) == [event(1, msg="a b")]
    repo.run("run", "s", env={"HARNESS_SCHEDULER": "backward"}).expect(2, "did you mean 'backwards'")
