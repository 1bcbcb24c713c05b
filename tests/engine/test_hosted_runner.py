"""As a user who is not root, through the relay, and with Compose 2.38.2."""

import pytest
import yaml
from machines import as_a_hosted_runner
from stacks import health, run_in, service, stack
from support import EXACT, SINK, TRIVIAL, write

pytestmark = pytest.mark.engine
LOGS = ["${E2E_LOG_DIR}:/logs"]
EMITS = {"oracle.json": EXACT, "workload.yaml": "steps: [{emit: {count: 3, to: {file: logs/app.log}}}]"}
SHORT = "settle: {quiet: 300ms, deadline: 10s}\n"
# Like a real forwarder, it keeps what it has not sent while connections are refused.
FORWARDER = """
import socket, time
log = open("/logs/app.log", "a+"); log.seek(0)
while True:
    line = log.readline()
    while line:
        try:
            with socket.create_connection(("capture", 9000)) as sink:
                sink.sendall(line.encode()); line = ""
        except OSError:
            time.sleep(0.05)
    time.sleep(0.01)
"""


@pytest.mark.parametrize("name", ["compose-nginx", "compose-payments"])
def test_bundled_scenarios(repo, name):
    repo.copy(name)
    repo.run("run", name, program=as_a_hosted_runner(repo)).expect(0)


@pytest.mark.parametrize("user", ["0", "10001"])
def test_any_user_writes_logs_and_a_private_capture(repo, user):
    copies = "touch /out/logs/app.log; install -m 600 /dev/null /out/captured.ndjson; touch /tmp/up; exec tail -n +1 -F /out/logs/app.log >> /out/captured.ndjson"
    forwarder = service(copies, user=user, volumes=["${E2E_RESULTS_DIR}:/out"], healthcheck=health("test -e /tmp/up"))
    repo.scenario("s", stack({"forwarder": forwarder}) | EMITS | {"scenario.yaml": SHORT})
    repo.run("run", "s", program=as_a_hosted_runner(repo)).expect(0, "3 events arrived")
    assert not repo.results("s").stat().st_mode & 0o002


def test_nothing_is_left_that_the_user_cannot_delete(repo):
    writes = (
        'for d in /logs /data; do mkdir -m 700 $$d/own; echo "$TOKEN" > $$d/own/a.log; done; touch /up; exec sleep 600'
    )
    app = service(writes, volumes=[*LOGS, "./data:/data"], healthcheck=health("test -e /up"))
    repo.scenario("_base", stack({"app": app}) | TRIVIAL | {"down.sh": "docker compose down -t 0"})
    repo.scenario("s", {"scenario.yaml": "extends: ../_base\nsecrets: [TOKEN]"})
    program = as_a_hosted_runner(repo)
    for _ in range(2):
        repo.run("run", "s", program=program, env={"TOKEN": "some-secret"}).expect(0)
    assert sorted(path.name for path in (repo.e2e / "scenarios").iterdir()) == ["_base", "s"]
    assert "some-secret" not in (repo.results("s") / "logs/own/a.log").read_text()


def test_the_relay_refuses_during_an_outage_and_leaves_fixed_addresses_alone(repo):
    forwarder = service(
        "exec python3 /forward.py",
        volumes=[*LOGS, "./forward.py:/forward.py:ro"],
        networks={"default": {"ipv4_address": "10.231.9.2"}},
    )
    steps = [
        {
            "parallel": [
                {"fault": {"outage": "capture", "for": "1s"}},
                {"emit": {"count": 20, "rate": 15, "to": {"file": "logs/app.log"}}},
            ]
        }
    ]
    files = stack({"forwarder": forwarder}, networks={"default": {"ipam": {"config": [{"subnet": "10.231.9.0/24"}]}}})
    # One that is accepted just as the outage begins may be lost, as on any network.
    oracle = {"policy": "at_most_once", "max_missing_rows": 2}
    repo.scenario(
        "s",
        files
        | {
            "forward.py": FORWARDER,
            "oracle.json": oracle,
            "workload.yaml": {"steps": steps},
            "scenario.yaml": SINK + "settle: {quiet: 300ms, deadline: 5s}",
        },
    )
    repo.run("run", "s", program=as_a_hosted_runner(repo)).expect(0)


def test_a_root_stack_with_values_that_compose_cannot_read_back(repo):
    app = service(
        "mkdir -m 700 /data/db; echo '🚀' > /tmp/a; exec sleep 600",
        ulimits={"core": 0},
        mem_limit="200m",
        memswap_limit=-1,
        volumes=["./data:/data"],
        healthcheck=health("test -e /tmp/a"),
    )
    write(repo.root, {"compose.yaml": yaml.safe_dump({"services": {"app": app}}, allow_unicode=True)})
    repo.scenario("s", {"scenario.yaml": "compose: {}", "tests/t.json": run_in("app", "cat /tmp/a", "🚀")})
    repo.run("run", "s", program=as_a_hosted_runner(repo)).expect(0)
    assert not (repo.root / "data").exists()
