"""The stack that runs is the one that Compose would run."""

import shutil

import pytest
from http_tests import OK, fixture
from stacks import get, health, run_in, service, stack, web
from support import IMAGE, QUICK, TRIVIAL, docker, free_port, write

pytestmark = pytest.mark.engine
SLOW_TICK = {"interval": "3s"}


def boundary(address, **more):
    one = {"id": "dep", "kind": "http", "address": address, "mode": "mocked" if "fixtures" in more else "real", **more}
    return {"environment.yaml": {"kind": "Environment", "spec": {"services": [one]}}, "scenario.yaml": QUICK}


def after_healthy(script):
    return service(
        script,
        depends_on={"db": {"condition": "service_healthy"}},
        healthcheck=health("test -e /done", interval="200ms"),
    )


NOT_YET_SERVING = {
    "a side port": ("busybox httpd -p 4369; sleep 1.5; exec busybox httpd -f -p 5672", [4369, 5672]),
    "loopback": ("timeout 1.5 busybox httpd -f -p 127.0.0.1:5672; exec busybox httpd -f -p 5672", [5672]),
    "no exposed port": ("sleep 1.5; exec busybox httpd -f -p 5672", []),
}


@pytest.mark.parametrize("name", NOT_YET_SERVING)
def test_a_check_that_passes_before_its_service_serves(repo, name):
    script, ports = NOT_YET_SERVING[name]
    db = service(script, expose=ports, healthcheck=health("true", **SLOW_TICK))
    worker = after_healthy("echo start >> /logs/starts; curl -s db:5672 && touch /done && exec sleep 600") | {
        "volumes": ["${E2E_LOG_DIR}:/logs"]
    }
    repo.scenario(
        "s", stack({"db": db, "worker": worker}) | {"tests/t.json": run_in("worker", "cat /logs/starts", "start")}
    )
    said = repo.run("run", "s").expect(0).said
    assert ("readiness: engine" in said and "service worker died" in said) == (not ports)


def test_with_the_engines_readiness_no_check_is_run_early(repo):
    db = service(healthcheck=health("echo >> /checks", interval="1s"))
    counted = "[ $(docker compose exec -T db cat /checks | wc -l) -le $(docker inspect -f '{{len .State.Health.Log}}' $(docker compose ps -q db)) ]"
    repo.scenario("s", stack({"db": db}) | TRIVIAL | {"verify.sh": counted, "scenario.yaml": "readiness: engine"})
    repo.run("run", "s").expect(0)


def test_an_image_is_built_after_its_base_and_no_build_takes_the_services_own(repo):
    base = f"harness-test-base-{free_port()}"
    services = {
        "app": {"build": "app", "command": ["sleep", "600"], "depends_on": ["base"]},
        "base": {"image": base, "build": "base", "command": ["sleep", "600"]},
    }
    files = {"app/Dockerfile": f"FROM {base}", "base/Dockerfile": f"FROM {IMAGE}\nCOPY state /", "base/state": "new"}
    directory = repo.scenario("s", stack(services) | files | {"tests/t.json": run_in("app", "cat /state", "new")})
    try:
        docker("tag", IMAGE, base)
        repo.run("run", "s").expect(0)
        docker("tag", IMAGE, base)
        write(directory, {"tests/t.json": run_in("base", "test -e /state || echo own", "own")})
        repo.run("run", "s", "--no-build").expect(0)
    finally:
        docker("rmi", base)


def test_a_scripts_own_up_with_other_variables_replaces_the_service(repo):
    app = service(init=True, environment={"V": "${V:-1}", "TO": "${E2E_SINK_CAPTURE:-capture}"})
    scripts = {
        "run_workload.sh": "V=2 docker compose up -d app",
        "verify.sh": "[ \"$(docker compose exec -T app sh -c 'echo $V $TO')\" = '2 capture' ]",
    }
    repo.scenario(
        "s",
        stack({"app": app}) | scripts | {"scenario.yaml": "sinks: [{name: capture, protocol: tcp-json, port: 9000}]"},
    )
    repo.run("run", "s").expect(0)


def test_a_published_port_leads_to_its_service_and_never_to_another_program(repo, app):
    port = app.server_port
    tests = {f"tests/{n}.json": get(f"http://{host}:{port}/") for n, host in enumerate(("localhost", "127.0.0.1"))}
    repo.scenario("s", stack({"web": web(ports=[f"{port}:8080"])}) | tests)
    repo.run("run", "s").expect(0, "2 tests passed")


@pytest.mark.parametrize("mode", ["mocked", "real"])
def test_a_client_that_asks_dns_cannot_walk_round_a_boundary(repo, mode):
    conf = "daemon off; events {} http { resolver 127.0.0.11 ipv6=off; server { listen 8000; set $to http://billing-1:8080; location / { proxy_pass $to; } } }"
    billing = service(
        "busybox httpd -p 8080 -h /etc; exec redis-server --protected-mode no" if mode == "real" else "exit 1",
        container_name="billing-1",
        healthcheck=health("redis-cli ping"),
    )
    front = service(
        "exec nginx -c /n.conf",
        volumes=["./n.conf:/n.conf:ro"],
        depends_on={"billing": {"condition": "service_healthy"}},
    )
    never = get("http://front:8000/hostname")
    never["spec"]["expect"] = {
        "http": OK,
        "calls": [{"service_id": "dep", "count": 0, "http": {"method": "GET", "path": "/hostname"}}],
    }
    other_port = {"tests/u.json": run_in("front", "redis-cli -h billing ping", "PONG")} if mode == "real" else {}
    how = {"http_target": "http://billing:8080"} if mode == "real" else {"fixtures": [fixture("/hostname")]}
    repo.scenario(
        "s",
        stack({"billing": billing, "front": front})
        | boundary("billing:8080", **how)
        | other_port
        | {"n.conf": conf, "tests/t.json": never},
    )
    repo.run("run", "s").expect(
        1, "failed: t: calls.dep.count: expected 0 calls of GET /hostname, got 1", "FAILED s: 1 of"
    )


def test_a_relay_borrows_an_image_that_is_yet_to_be_built(repo):
    repo.copy("compose-payments")
    repo.run("run", "compose-payments", "--test", "approved", env={"HARNESS_RELAY_IMAGE": ""}).expect(0)


def test_hooks_run_in_a_restart_and_the_folder_of_logs_is_the_users(repo):
    hooks = {key: [{"command": ["sh", "-c", f"printf '{key} ' >> /hooks"]}] for key in ("post_start", "pre_stop")}
    app = service(init=True, volumes=["${E2E_LOG_DIR}:/logs"], **hooks)
    test = run_in("app", "cat /hooks; ls /logs", "post_start pre_stop post_start ")
    repo.scenario(
        "s", stack({"app": app}) | {"workload.yaml": "steps: [{fault: {restart: app}}]", "tests/t.json": test}
    )
    repo.run("run", "s").expect(0)
    assert {"up.log", "services"} <= {path.name for path in (repo.results("s") / "logs").iterdir()}


def test_overlapping_subnets_take_turns(repo):
    for name, subnet in (("a", "10.232.0.0/16"), ("b", "10.232.5.0/24")):
        repo.scenario(
            name, stack({"app": service()}, networks={"default": {"ipam": {"config": [{"subnet": subnet}]}}}) | TRIVIAL
        )
    repo.run("run", "--all", "-j", 2).expect(0)


def test_a_root_stack_has_its_override_and_env_and_a_copy_of_its_data(repo):
    writer = service(
        "echo test >> /data/rows; echo test >> /shared/rows; exec sleep 600",
        volumes=["./data:/data", "./shared:/shared"],
        healthcheck=health("grep test /shared/rows"),
        environment={"A": "${A}"},
    )
    reader = service(
        volumes=["./data:/data:ro"], profiles=["more"], depends_on={"writer": {"condition": "service_healthy"}}
    )
    overrides = {"compose.override.yaml": {"services": {"reader": {"environment": {"B": "${A}"}}}}}
    write(
        repo.root,
        stack({"writer": writer, "reader": reader, "unwanted": service("exit 1")})
        | overrides
        | {".env": "A=root", "data/rows": "mine\n", "shared/rows": ""},
    )
    settings = {"compose": {"profiles": ["more"], "services": ["reader"], "shared": ["shared"]}}
    own = stack({"reader": {"environment": {"C": "scenario"}}})
    repo.scenario(
        "s",
        own
        | {
            "scenario.yaml": settings,
            "tests/t.json": run_in("reader", "echo $B $C $(cat /data/rows)", "root scenario mine test"),
        },
    )
    repo.run("run", "s").expect(0)
    assert [(repo.root / name / "rows").read_text() for name in ("data", "shared")] == ["mine\n", "test\n"]
    with (repo.root / "data/large").open("wb") as file:
        file.truncate(2 << 30)
    repo.run("run", "s").expect(3, "limit of 1 GiB", "compose.shared")


@pytest.mark.parametrize("how", ["link", "variable"])
def test_files_that_compose_would_find(repo, how):
    files = stack({"app": service(environment={"A": "${A}"})}, name="shop") | {
        "ci.yaml": {"services": {"app": {"environment": {"A": "found"}}}}
    }
    directory = repo.scenario(
        "s", {"tests/t.json": run_in("app", "getent hosts shop-app-1 > /dev/null && echo $A", "found")}
    )
    if how == "link":
        write(repo.root, files | {".env": "A=found"})
        (directory / "compose.yaml").symlink_to(repo.root / "compose.yaml")
    else:
        write(directory, files | {".env": "\ufeffCOMPOSE_FILE='compose.yaml:ci.yaml'\r\n"})
    repo.run("run", "s").expect(0)


def test_run_and_validate_agree_about_mounts(repo):
    directory = repo.scenario("s", stack({"app": service(volumes=["./filter:/filter:ro"])}) | TRIVIAL)
    for command, code in (["run", "s"], 2), (["validate", "--scenario-id", "s"], 1):
        repo.run(*command).expect(code, "mounts ./filter")
    write(directory, stack({"app": service(volumes=["./pgdata:/data"])}))
    assert "mounts" not in repo.run("validate").said


def test_init_writes_a_working_scenario_for_a_root_stack(repo):
    shutil.rmtree(repo.root / "tests")
    write(repo.root, stack({"db": service(), "web": web(ports=["8080:8080"])}))
    repo.run("init").expect(0, "harness run stack")
    repo.run("run", "stack").expect(0, "1 test passed")
