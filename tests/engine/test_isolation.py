"""Side by side, and nothing left behind. The `repo` fixture checks the second after every test."""

import os
import signal
import socket

import pytest
from machines import as_a_hosted_runner
from stacks import get, run_in, service, stack, web
from support import COMMON, QUICK, TRIVIAL, docker, eventually, finish, free_port, write

pytestmark = pytest.mark.engine
HANGS = TRIVIAL | {"run_workload.sh": 'setsid sleep 600 & touch "$E2E_RESULTS_DIR/began"; sleep 600'}


def test_fixed_names_and_ports_do_not_collide(repo):
    app = web(container_name="fixed", ports=[f"{free_port()}:8080"], networks=["net"], volumes=["data:/data"])
    names = {"networks": {"net": {"name": "fixed-net"}}, "volumes": {"data": {"name": "fixed-data"}}}
    # Passes only if all three are up at once, each with a volume of its own.
    meet = (
        "mkdir /data/mine && mktemp /meet/XXXX >&2 && until [ $(ls /meet | wc -l) = 3 ]; do sleep 0.05; done; echo met"
    )
    meeting = repo.state / "meet"
    meeting.mkdir()
    (meeting / "here").mkdir()
    app["volumes"].append({"type": "volume", "source": "meet", "target": "/meet"})
    names["volumes"]["meet"] = {"driver_opts": {"type": "none", "o": "bind", "device": str(meeting / "here")}}
    repo.scenario(
        "s",
        stack({"app": app}, **names)
        | {"tests/a.json": get("http://fixed:8080/"), "tests/b.json": run_in("app", meet, "met")},
    )
    separate = repo.spawn("run", "s")
    repo.run("run", "s", "--repeat", 2, "-j", 2, env={"E2E_RESULTS_DIR": str(repo.root / "out")}).expect(0)
    finish(separate).expect(0)


def test_scripts_that_rely_on_a_host_port_take_turns(repo):
    port = free_port()
    for name in "ab":
        script = COMMON + f"wait_for_http http://localhost:{port}/; [ $(curl -s localhost:{port}) = {name} ]"
        repo.scenario(
            name, stack({"app": web(name, ports=[f"127.0.0.1:{port}:8080"])}) | TRIVIAL | {"verify.sh": script}
        )
    repo.run("run", "--all", "-j", 2).expect(0, f"waiting for another run to finish with host port {port}")


def test_what_the_harness_did_not_make_is_never_removed(repo):
    project = f"theirs-{os.getpid()}"
    theirs = docker("volume", "create", "--label", f"com.docker.compose.project={project}")
    try:
        write(repo.e2e, {"harness.yaml": f"project_name: {project}"})
        repo.scenario("s", stack({"app": service()}) | TRIVIAL)
        repo.run("run", "s").expect(3, "names that are taken")
        repo.run("clean").expect(0)
    finally:
        docker("volume", "rm", theirs)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["up", "workload"])
def test_a_signal_leaves_an_error_and_a_clean_engine(repo, number, moment):
    repo.scenario(
        "s", stack({f"app{n}": service(volumes=["data:/data"]) for n in range(3)}, volumes={"data": {}}) | HANGS
    )
    process = repo.spawn("run", "s")
    eventually((repo.results("s") / "began").exists if moment == "workload" else lambda: repo.on_engine(["container"]))
    process.send_signal(number)
    finish(process).expect(128 + number)
    assert (repo.result("s")["status"], repo.on_engine()) == ("error", [])


@pytest.mark.parametrize("watchdog", ["lives", "dies"])
def test_after_sigkill_the_watchdog_or_clean_removes_all(repo, watchdog):
    repo.scenario("kept", stack({"app": service()}) | TRIVIAL)
    repo.scenario("s", stack({"app": service()}) | HANGS)
    repo.run("run", "kept", "--keep").expect(0, "harness down kept")
    kept, kept_processes = set(repo.on_engine()), set(repo.processes())
    front = repo.spawn("run", "s")
    eventually((repo.results("s") / "began").exists)
    ours = [p for p in set(repo.processes()) - kept_processes if "harness" in " ".join(p.info["cmdline"][:4])]
    victims = [p for p in ours if watchdog == "dies" or p.info["cmdline"][0] != "sh"]
    for process in victims:
        process.suspend()
    for process in victims:
        process.kill()
    finish(front)
    if watchdog == "dies":
        assert set(repo.on_engine()) > kept
        repo.run("clean").expect(0, "removed container")
    eventually(lambda: set(repo.processes()) == kept_processes, 15)
    assert (set(repo.on_engine()), repo.result("s")["status"]) == (kept, "error")
    repo.run("down").expect(0)


def test_the_debug_loop_on_a_live_stack(repo):
    repo.copy("compose-nginx")
    repo.run("run", "compose-nginx", "--keep").expect(0)
    before = repo.on_engine()
    repo.run("run", "compose-nginx", "--phase", "run_workload", "--phase", "verify").expect(0, "5 events", "log agrees")
    assert repo.on_engine() == before
    repo.run("down", "compose-nginx").expect(0)
    repo.run("oracle", repo.results("compose-nginx")).expect(0)


def mocks(port, tls=False):
    fixtures = [
        [{"when": {"http": {"method": "GET", "path": "/"}}, "then": {"http": {"status": 200, "text": name}}}]
        for name in "ab"
    ]
    services = [
        {"id": n, "kind": "http", "mode": "mocked", "address": f"{n}:{port}", "tls": tls, "fixtures": f}
        for n, f in zip("ab", fixtures, strict=True)
    ]
    curl = "curl -sS --cacert /ca.pem https" if tls else "curl -sS http"
    test = run_in("app", f"{curl}://a:{port}/; {curl}://b:{port}/", "ab")
    test["spec"]["expect"]["calls"] = [
        {"service_id": name, "count": 1, "http": {"method": "GET", "path": "/"}} for name in "ab"
    ]
    return {
        "environment.yaml": {"kind": "Environment", "spec": {"services": services}},
        "tests/t.json": test,
        "scenario.yaml": QUICK,
    }


@pytest.mark.parametrize("router", ["auto", "relay"])
def test_two_mocks_share_a_port_and_replace_a_real_service(repo, router):
    app = web(volumes=["${E2E_CA_FILE}:/ca.pem:ro"], networks=["inside"])
    services = stack({"app": app, "b": web("real", 8443, networks=["inside"])}, networks={"inside": {"internal": True}})
    repo.scenario("s", services | mocks(8443, tls=True) | {"tests/u.json": get("http://app:8080/")})
    repo.run("run", "s", env={"HARNESS_ROUTER": router}).expect(0, "2 tests passed")


def test_a_user_who_is_not_root(repo):
    """Port 80 needs the relay, and the container writes files as root."""
    writes = service(
        "mkdir -m 700 /out/private; touch /out/private/file; exec sleep 600", volumes=["${E2E_LOG_DIR}:/out"]
    )
    repo.scenario("s", stack({"app": writes}) | mocks(80))
    program = as_a_hosted_runner(repo)
    del repo.env["HARNESS_ROUTER"]
    for _ in range(2):
        repo.run("run", "s", program=program).expect(0)


def test_an_engine_that_is_down_or_silent_is_an_error(repo):
    repo.scenario("s", stack({"app": service()}) | TRIVIAL | {"scenario.yaml": "timeouts: {up: 3s}"})
    env = {"DOCKER_HOST": f"unix://{repo.state}/engine"}
    repo.run("run", "s", env=env).expect(3, "the Docker engine does not answer")
    with socket.create_server(f"{repo.state}/engine", family=socket.AF_UNIX):
        repo.run("run", "s", env=env).expect(3, "time limit")


def test_a_flood_of_log_lines_is_cut_and_secrets_are_masked(repo):
    noisy = service(
        "seq 120000; echo token=$$TOKEN; touch /done; exec sleep 600",
        environment=["TOKEN"],
        healthcheck={"test": "test -e /done"},
    )
    repo.scenario(
        "s",
        stack({"app": noisy})
        | TRIVIAL
        | {
            "scenario.yaml": "secrets: [TOKEN]",
            "verify.sh": COMMON + "until compose logs --tail 1 | grep -q token; do :; done; false",
        },
    )
    assert "hunter2" not in repo.run("run", "s", env={"TOKEN": "hunter2"}).expect(1, "token=***").said
    log = (repo.results("s") / "logs/services/app.log").read_text().splitlines()
    assert (len(log), log[0], log[-1][:9]) == (50_001, "[harness: only the end of this log is kept]", "token=***")
