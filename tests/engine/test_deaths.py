"""A stack that broke is never green, whoever started it."""

import socket
import threading
from contextlib import suppress

import pytest
from stacks import health, run_in, service, stack
from support import TRIVIAL, docker, eventually, finish

pytestmark = pytest.mark.engine
FRAIL = service("touch /tmp/ok; exec sleep 600", healthcheck=health("test -e /tmp/ok", interval="100ms", retries=1))
UNTIL_UNHEALTHY = (
    "docker compose exec -T app rm /tmp/ok; until docker compose ps | grep -q unhealthy; do sleep 0.1; done"
)
QUITS = "until [ -e /tmp/go ]; do sleep 0.05; done"
UNTIL_GONE = 'docker compose exec -dT app touch /tmp/go; docker wait "$(docker compose ps -aq app)"'
ENDS = {
    "unhealthy": (FRAIL, UNTIL_UNHEALTHY, "", "service app is unhealthy"),
    "unhealthy, and excused": (FRAIL, UNTIL_UNHEALTHY, "may_exit: [app]", None),
    "a server exits 0": (service(QUITS, ports=["80"]), UNTIL_GONE, "", "service app exited with code 0"),
    "a job exits 0": (service(QUITS), UNTIL_GONE, "", None),
    "a script stops a server": (service("trap 'exit 0' TERM; touch /ok; sleep 600 & wait", healthcheck=health("test -e /ok")), "docker compose stop", "", None),
}  # fmt: skip


@pytest.mark.parametrize("name", ENDS)
def test_how_a_service_ends_up(repo, name):
    app, script, settings, phrase = ENDS[name]
    repo.scenario("s", stack({"app": app}) | TRIVIAL | {"run_workload.sh": script, "scenario.yaml": settings})
    repo.run("run", "s").expect(3 if phrase else 0, phrase or "")


@pytest.mark.parametrize(
    ("other", "code"), [("exec sleep 600", 0), ("echo no config; exit 7", 3)], ids=["sound", "crashing"]
)
def test_a_stack_that_a_script_starts_is_watched_and_removed(repo, other, code):
    files = {
        "stack.yaml": {"services": {"app": service(), "other": service(other)}},
        "up.sh": "docker compose -f stack.yaml up -d",
    }
    repo.scenario("s", TRIVIAL | files | {"run_workload.sh": "sleep 1"})
    repo.run("run", "s").expect(code, *["service other died with exit code 7", "no config"] * bool(code))
    result = repo.result("s")
    assert [state["name"] for state in result["services"]] == ["app", "other"]
    assert result["id"] not in docker("ps", "-a") + docker("network", "ls")


def test_what_a_command_prints(repo):
    capturing = run_in("app", ["echo", "a $(echo ran)"], {"$any": True})["spec"] | {"capture": {"said": "stdout"}}
    tests = {
        "a-number": run_in("app", "echo ' 10776'", {"$lte": 500000}),
        "b-too-high": run_in("app", "echo 500001", {"$lte": 500000}),
        "c-never-run": {"kind": "Test", "spec": {"steps": [capturing, run_in("app", ["sh", "-c", 'echo "{{ said }}"'], "{{ said }}")["spec"]]}},
        "d-endless": run_in("app", "yes", "y"),
    }  # fmt: skip
    repo.scenario("s", stack({"app": service()}) | {f"tests/{name}.json": test for name, test in tests.items()})
    repo.run("run", "s").expect(3, "more than the limit of 32 MiB")
    assert [test["status"] for test in repo.result("s")["tests"]] == ["passed", "failed", "passed", "error"]


def test_an_engine_that_stops_answering_is_reported(repo, state):
    """A relay of the test's own stands before the engine, and holds all traffic back."""
    flowing, path = threading.Event(), str(state / "engine.sock")
    engine = docker("context", "inspect", "--format={{.Endpoints.docker.Host}}").removeprefix("unix://")

    def copy(source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and flowing.wait():
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def relay(server):
        with suppress(OSError):
            while True:
                client, upstream = server.accept()[0], socket.socket(socket.AF_UNIX)
                upstream.connect(engine)
                for pair in ((client, upstream), (upstream, client)):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    repo.scenario("s", stack({"app": service()}) | TRIVIAL | {"run_workload.sh": "touch began; sleep 600"})
    with socket.create_server(path, family=socket.AF_UNIX) as server:
        flowing.set()
        threading.Thread(target=relay, args=[server], daemon=True).start()
        front = repo.spawn("run", "s", env={"DOCKER_HOST": f"unix://{path}"})
        eventually((repo.e2e / "scenarios/s/began").exists)
        flowing.clear()
        finish(front).expect(3, "the Docker engine stopped answering")
        flowing.set()
        eventually(lambda: not repo.processes())
