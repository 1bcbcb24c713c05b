"""Any Compose file: readiness, deaths and faults."""

import pytest
from stacks import get, health, run_in, service, stack, web
from support import COMMON, EXACT, IMAGE, QUICK, SINK, TRIVIAL, docker, edit

import harness

pytestmark = pytest.mark.engine


def test_readiness_keeps_its_meaning_without_waiting_for_a_tick(repo):
    shared = {"volumes": ["data:/data"]}
    services = {
        "db": service(
            "sleep 1; touch /data/ready; exec sleep 600",
            healthcheck=health("test -e /data/ready", interval="10m"),
            **shared,
        ),
        "migrate": service(
            "test -e /data/ready && sleep 0.5 && echo migrated > /data/state",
            depends_on={"db": {"condition": "service_healthy"}},
            **shared,
        ),
        "app": web(
            "$$(cat /data/state)", depends_on={"migrate": {"condition": "service_completed_successfully"}}, **shared
        ),
        "job": service("true"),
    }
    repo.scenario("s", stack(services, volumes={"data": {}}) | {"tests/t.json": get("http://app:8080/", "migrated\n")})
    repo.run("run", "s").expect(0)


@pytest.mark.parametrize(
    ("broken", "phrases"),
    [
        (
            service("echo bad config; exit 7", healthcheck=health("false")),
            ["service app died with exit code 7", "bad config"],
        ),
        (
            service(healthcheck=health("echo no pulse; false", interval="100ms", retries=2)),
            ["service app is unhealthy", "no pulse"],
        ),
        (service("sleep 0.3", restart="always", healthcheck=health("false")), ["service app restarted"]),
        (
            service(image="scenario-harness-absent:1", pull_policy="never"),
            ["image scenario-harness-absent:1 of service app is missing"],
        ),
        (
            service(healthcheck=health("echo warming; false")),
            ["time limit of 6s: app is not healthy yet (exit code 1: warming)"],
        ),
        (service(command=["/no/such"]), ["service app could not start"]),
        (service(imagee="x"), ["reading compose.yaml failed", "imagee"]),
    ],
    ids=["crash", "unhealthy", "restarts", "no image", "never ready", "no command", "bad file"],
)
def test_a_stack_that_cannot_come_up_says_why(repo, broken, phrases):
    limit = "6s" if "time limit" in phrases[0] else "1m"
    repo.scenario(
        "s",
        stack({"app": broken})
        | TRIVIAL
        | {"run_workload.sh": "sleep 20", "scenario.yaml": f"timeouts: {{up: {limit}}}"},
    )
    repo.run("run", "s").expect(3, *phrases)


def test_a_service_out_of_memory_is_named(repo):
    if docker("info", "--format={{.MemoryLimit}}") != "true":
        pytest.skip("this engine cannot limit memory")
    hog = service("exec python3 -c 'b = b\"x\" * 2**28'", mem_limit="32m", memswap_limit="32m")
    repo.scenario("s", stack({"app": hog}) | TRIVIAL | {"run_workload.sh": "sleep 20"})
    repo.run("run", "s").expect(3, "out of memory")


@pytest.mark.parametrize(("settings", "code"), [("", 3), ("may_exit: [app]", 0)])
def test_a_service_that_dies_during_the_workload_is_never_a_pass(repo, settings, code):
    dies = service("until [ -e /tmp/go ]; do sleep 0.02; done; exit 9")
    script = 'docker compose exec -dT app touch /tmp/go; docker wait "$(docker compose ps -aq app)"'
    repo.scenario("s", stack({"app": dies}) | TRIVIAL | {"run_workload.sh": script, "scenario.yaml": settings})
    repo.run("run", "s").expect(code, *["service app died with exit code 9"] * bool(code))


def test_a_compose_file_that_uses_everything(repo):
    compose = f"""
    include: [parts/extra.yaml]
    x-base: &base {{image: "{IMAGE}", command: [sleep, "600"]}}
    services:
      built:
        build: image
        env_file: app.env
        environment: {{PRICE: "$$5", SECRET: "${{TOKEN}}"}}
        container_name: fixed-name
        networks: [front, back]
      twin: {{extends: {{file: parts/extra.yaml, service: extra}}, deploy: {{replicas: 2}}, networks: [back]}}
      sidecar: {{<<: *base, network_mode: "service:twin-host"}}
      twin-host: {{<<: *base, networks: [back]}}
      tool: {{<<: *base, profiles: [tools]}}
    networks: {{front: {{name: fixed-net}}, back: {{internal: true}}}}
    """
    workload = r"""
    [ "$(compose exec -T built sh -c 'echo $PRICE $FROM_FILE $OVERRIDDEN; cat /built')" = $'$5 yes yes\nbuilt' ]
    [ "$(compose ps -q twin | wc -l)" = 2 ]
    [ -z "$(compose ps -q tool)" ]
    compose exec -T twin curl -fsS http://fixed-name:8080/built
    compose run -d tool
    for name in sidecar extra; do
      echo "{\"event_id\": \"$name\"}" | compose exec -T $name socat -u - TCP:capture:9000
    done
    """
    files = {
        "compose.yaml": compose,
        "compose.override.yaml": {"services": {"built": {"environment": {"OVERRIDDEN": "yes"}}}},
        "parts/extra.yaml": {"services": {"extra": service()}},
        "app.env": "FROM_FILE=yes",
        "image/Dockerfile": f'FROM {IMAGE}\nRUN echo built > /built\nCMD ["busybox", "httpd", "-f", "-p", "8080", "-h", "/"]',
        "run_workload.sh": COMMON + workload,
        "expected_rows.json": [{"event_id": "sidecar"}, {"event_id": "extra"}],
    }
    directory = repo.scenario("s", files | {"oracle.json": EXACT, "scenario.yaml": SINK + QUICK})
    repo.run("run", "s", env={"TOKEN": "undeclared-secret"}).expect(0)
    assert not any(b"undeclared-secret" in file.read_bytes() for file in repo.results("s").rglob("*.*"))
    edit(directory / "image/Dockerfile", "echo built", "echo changed")
    repo.run("run", "s", "--no-build").expect(0)
    repo.run("run", "s").expect(3, "run_workload.sh exited")


def test_one_build_serves_every_scenario_and_a_failed_one_leaves_nothing(repo):
    base = stack({"app": {"build": "image"}}) | {"tests/t.json": run_in("app", "echo hi", "hi")}
    repo.scenario("_base", base | {"image/Dockerfile": f'FROM {IMAGE}\nCMD ["sleep", "600"]'})
    for name in "abc":
        repo.scenario(name, {"scenario.yaml": "extends: ../_base"})
    repo.run("run", "--all", "-j", 3).expect(0)
    assert sum(IMAGE in (repo.results(name) / "logs/up.log").read_text() for name in "abc") == 1
    repo.scenario("_base", {"image/Dockerfile": f"FROM {IMAGE}\nRUN exit 77"})
    repo.run("run", "a").expect(3, "building app failed")
    assert "exit 77" not in docker("ps", "-a", "--no-trunc")


def test_scripts_can_replace_or_extend_the_defaults(repo):
    scripts = {
        "up.sh": COMMON + "compose up -d app",
        "run_workload.sh": COMMON + "run_default_phase run_workload",
        "collect.sh": COMMON + "run_default_phase collect; echo extended",
        "down.sh": "echo it removes nothing",
    }
    repo.scenario("s", stack({"app": web(), "other": service()}) | scripts | {"tests/t.json": get("http://app:8080/")})
    repo.run("run", "s").expect(0)
    assert [state["name"] for state in repo.result("s")["services"]] == ["app"]


RELAY = "exec socat -u TCP-LISTEN:5000,fork,reuseaddr SYSTEM:'tee /proc/1/fd/1 | socat -u - TCP\\:capture\\:9000'"


@pytest.mark.parametrize("router", ["gateway", "relay"])
def test_faults_are_confirmed_and_undone(repo, router):
    emit = "emit: {count: 2, to: {tcp: 'app:5000'}}"
    steps = [emit, "wait: {rows: 2}"]
    for number, fault in enumerate(
        ["pause: app, for: 100ms", "disconnect: app, for: 100ms", "kill: app, for: 100ms", "restart: app"], 2
    ):
        steps += [f"fault: {{{fault}}}", emit, f"wait: {{rows: {2 * number}}}"]
    steps += ["wait: {log: {service: app, pattern: 's:10'}}", "exec: {service: app, command: 'echo x > /tmp/a'}"]
    steps += [
        "{rotate: /tmp/a, service: app}",
        "exec: {service: app, command: [test, -s, /tmp/a.1]}",
        "fault: {kill: other}",
    ]
    files = {"oracle.json": EXACT, "workload.yaml": "steps:\n" + "".join(f"- {step}\n" for step in steps)}
    settings = SINK + "source: {parser: json-lines, service: app}\nsettle: {quiet: 100ms, deadline: 10s}"
    repo.scenario(
        "s", stack({"app": service(RELAY, init=False), "other": service()}) | files | {"scenario.yaml": settings}
    )
    repo.run("run", "s", env={"HARNESS_ROUTER": router}).expect(0, "source's log agrees")
    assert [fault["kind"] for fault in repo.result("s")["faults"]] == ["pause", "disconnect", "kill", "restart", "kill"]


@pytest.mark.parametrize(
    ("step", "phrase"),
    [
        ("fault: {kill: job}", "the kill of job hit nothing: it was exited"),
        ("fault: {kill: ap}", "did you mean 'app'"),
        ("exec: {service: app, command: 'echo no >&2; exit 4'}", "failed with exit code 4: no"),
        ("emit: {to: {exec: {service: app, command: 'exit 5'}}}", "ended with exit code 5"),
    ],
)
def test_a_step_aimed_at_nothing_is_an_error(repo, step, phrase):
    services = {
        "job": service("true"),
        "app": service(depends_on={"job": {"condition": "service_completed_successfully"}}),
    }
    repo.scenario("s", stack(services) | {"workload.yaml": f"steps:\n- {step}", "verify.sh": "test -d ."})
    repo.run("run", "s").expect(3, phrase)


def test_a_crash_between_two_faults_is_not_excused(repo):
    second_boot = service(
        "echo >> /boots; [ $$(wc -l < /boots) != 2 ] || exit 7; exec sleep 600",
        restart="on-failure",
        stop_grace_period="0s",
    )
    steps = "steps: [fault: {kill: app, for: 50ms}, fault: {restart: app, after: 150ms}]"
    repo.scenario("s", stack({"app": second_boot}) | {"workload.yaml": steps, "verify.sh": "test -d ."})
    repo.run("run", "s").expect(3, "service app")


def test_python_gets_a_running_stack(repo):
    repo.scenario("s", stack({"app": web()}) | {"tests/t.json": get("http://app:8080/")})
    with (
        pytest.raises(harness.RunError, match="service app died"),
        harness.start_scenario("s", repo_root=repo.root) as running,
    ):
        assert running.exec("app", "cat /tmp/index.html; exit 3")[:2] == (3, "hello\n")
        assert running.address("app", 8080).port == 8080
        assert running.run_phases("run_workload", "verify").passed
        docker("kill", *repo.on_engine(["container"]))
