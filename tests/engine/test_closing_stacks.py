"""The marker and the stop, on a real engine and with real rsyslog."""

import pytest
from rsyslog import filtering, restarting
from stacks import run_in, service, stack
from support import EXACT, SINK, write

pytestmark = pytest.mark.engine
LOGS = {"volumes": ["${E2E_LOG_DIR}:/logs"]}
SHIPS = "tail -n +1 -s 0.02 -F /logs/app.log | socat -u - TCP:capture:9000"
REPEATS = "head -1 /logs/app.log | socat -u - TCP:capture:9000"
EVENTS = {"oracle.json": EXACT, "workload.yaml": "steps: [{emit: {count: 3, to: {file: logs/app.log}}}]"}


def until_stopped(at_stop, work=SHIPS, signal="TERM", **more):
    return service(f"trap '{at_stop}; exit 5' {signal}; touch /logs/app.log; {work} & wait", **LOGS, **more)


@pytest.mark.parametrize("files", [filtering, restarting], ids=["its drop rule", "its state file"])
@pytest.mark.parametrize(("has_it", "code"), [(True, 0), (False, 1)], ids=["with", "without"])
def test_real_rsyslog_under_default_settings(repo, files, has_it, code):
    repo.copy("_forwarder")
    repo.scenario("s", files(has_it))
    repo.run("run", "s").expect(code, *["nothing more came after a marker and a clean stop"] * has_it)


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({}, 1),
        ({"down.sh": "docker compose down"}, 1),
        ({"down.sh": 'source "$E2E_SHELL_LIB"; run_default_phase down'}, 1),
        ({"scenario.yaml": SINK + "settle: {stop: false}"}, 0),
    ],
    ids=["by default", "by down.sh", "by the default in down.sh", "turned off"],
)
def test_a_duplicate_at_shutdown(repo, more, code):
    repo.scenario("s", stack({"app": until_stopped(REPEATS)}) | EVENTS | {"scenario.yaml": SINK} | more)
    ran = repo.run("run", "s").expect(code, *["1 duplicate row"] * code)
    assert "clean stop" not in ran.said


def test_dependants_stop_first_each_with_its_own_signal_and_grace(repo):
    services = {
        "first": until_stopped("sleep 2.5; echo first >> /logs/order", "sleep 600", "USR1", stop_signal="SIGUSR1", stop_grace_period="9s", depends_on=["app"]),
        "app": until_stopped("echo app >> /logs/order", init=True),
    }  # fmt: skip
    repo.scenario("s", stack(services) | EVENTS | {"scenario.yaml": SINK})
    repo.run("run", "s").expect(0, "after a marker and a clean stop")
    assert (repo.results("s") / "logs/order").read_text() == "first\napp\n"


@pytest.mark.parametrize(
    "other",
    [service(stop_grace_period="10m"), service("trap : TERM; while :; do sleep 0.1; done")],
    ids=["deaf, so killed at once", "slow, so killed after its grace"],
)
def test_a_stop_that_takes_a_kill_is_not_called_clean(repo, other):
    repo.scenario("s", stack({"app": until_stopped(":"), "other": other}) | EVENTS | {"scenario.yaml": SINK})
    repo.run("run", "s").expect(0, "after a marker and 500 ms of quiet")


def test_a_kept_stack_is_not_stopped_and_its_definition_cannot_change_unseen(repo):
    app = until_stopped(REPEATS, environment={"MODE": "${MODE:-a}"})
    directory = repo.scenario("s", stack({"app": app}) | EVENTS | {"scenario.yaml": SINK})
    again = ("run", "s", "--phase", "run_workload", "--phase", "verify")
    repo.run("run", "s", "--keep").expect(0)
    write(directory, {"tests/t.json": run_in("app", "echo $MODE", "a")})
    repo.run(*again).expect(0, "1 test passed")
    repo.run(*again, env={"MODE": "b"}).expect(1, "recreated app", 'expected "a", got "b"')
    repo.run(*again).expect(0, "recreated app")
    repo.run("down").expect(0)
    assert repo.result("s")["passed"]


def test_a_pause_that_a_failing_wait_cuts_short_is_undone(repo):
    steps = "steps: [{parallel: [{fault: {pause: app, for: 1h}}, {emit: {count: 3, rate: 6, to: {file: logs/app.log}}}, {wait: {rows: 4, timeout: 1s}}]}]"
    repo.scenario("s", stack({"app": until_stopped(":")}) | EVENTS | {"scenario.yaml": SINK, "workload.yaml": steps})
    repo.run("run", "s").expect(1, "the workload waited for 4 rows")
    result = repo.result("s")
    assert (result["oracle"]["passed"], [fault["kind"] for fault in result["faults"]]) == (True, ["pause"])


def test_a_variable_is_filled_in_whichever_way_a_command_is_written(repo):
    steps = """steps: [{exec: {service: app, command: "echo '{{ env.WHO }} ${#HOME}' > /said"}}]"""
    files = {"workload.yaml": steps, "tests/t.json": run_in("app", ["cat", "/said"], "me ${#HOME}")}
    repo.scenario("s", stack({"app": service()}) | files)
    repo.run("run", "s", env={"WHO": "me"}).expect(0)
