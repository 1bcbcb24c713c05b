import json
import subprocess
import sys

from support import QUICK, ROOT, event, write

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


def test_an_installed_package_extends_the_harness(repo, tmp_path, app):
    install = [
        "install",
        "-q",
        "--no-index",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
        ROOT / "examples/extension",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    http = {
        "kind": "Test",
        "spec": {"request": {"http": {"method": "GET", "url": app.url}}, "expect": {"http": {"status": 200}}},
    }
    tests = {"tests/a.json": http, "tests/b.yaml": TEST % "pong", "tests/c.yaml": TEST % "pang"}
    repo.scenario("s", tests | {"environment.yaml": ENVIRONMENT, "scenario.yaml": QUICK})
    repo.run("run", "s").expect(2, "unknown key 'line'")

    repo.env |= {"PYTHONPATH": str(tmp_path / "site"), "HARNESS_SCHEDULER": "backwards"}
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
