"""Our own scenarios: green as they stand, and red for the right reason when broken."""

import json

import pytest
from stacks import service, stack
from support import COMMON, IMAGE, edit, write

pytestmark = pytest.mark.engine
IMPATIENT = "settle: {deadline: 4s}\ndescription:"


@pytest.mark.parametrize("name", ["nginx", "redis", "memcached"])
def test_each_server_passes_with_source_evidence(repo, name):
    repo.copy(f"compose-{name}")
    repo.run(f"compose-{name}", program=[repo.e2e / "run-scenario.sh"]).expect(0, "the source's log agrees")
    assert json.loads((repo.results(f"compose-{name}") / "source_rows.json").read_text())
    assert (repo.results(f"compose-{name}") / "logs/services/forwarder.log").stat().st_size
    repo.run("oracle", repo.results(f"compose-{name}"), "--mutate").expect(0, "caught")


@pytest.mark.parametrize("name", ["burst", "rotation", "multiline", "restart", "outage"])
def test_each_synthetic_scenario_passes(repo, name):
    repo.copy("_forwarder", f"compose-synthetic-{name}")
    repo.run("run", f"compose-synthetic-{name}").expect(0)


def test_a_forwarder_that_drops_an_event_says_lost(repo):
    directory = repo.copy("compose-nginx")
    edit(directory / "rsyslog.conf", "template(", "if $!seq == 3 then stop\ntemplate(")
    edit(directory / "scenario.yaml", "description:", IMPATIENT)
    repo.run("run", "compose-nginx").expect(1, "seq 3 of source nginx-access was lost", "between source and sink")


def test_a_workload_that_skips_an_event_says_never_emitted(repo):
    directory = repo.copy("compose-memcached")
    edit(directory / "run_workload.sh", "{1..10}; do\n  printf 'set", "{1..6} {8..10}; do\n  printf 'set")
    edit(directory / "scenario.yaml", "description:", IMPATIENT)
    repo.run("run", "compose-memcached").expect(1, "seq 7 of source memcached-verbose was never emitted")


def test_events_lost_in_a_fault_are_placed_in_it(repo):
    directory = repo.copy("compose-synthetic-restart", "_forwarder")
    edit(directory / "rsyslog.conf", 'app*.log"', 'app.log" freshStartTail="on"')
    reading = {"test": "ls -l /proc/1/fd | grep -q app.log"}
    edit(directory / "compose.yaml", "    volumes:", f"    tmpfs: [/tmp]\n    healthcheck: {reading}\n    volumes:")
    edit(directory / "scenario.yaml", "tags:", "settle: {deadline: 3s}\ntags:")
    write(directory, {"up.sh": COMMON + 'touch "$E2E_LOG_DIR/app.log"; run_default_phase up'})
    repo.run("run", "compose-synthetic-restart").expect(1)
    summary = (repo.results("compose-synthetic-restart") / "summary.md").read_text()
    assert "of source app never arrived; emitted while forwarder was killed" in summary


def test_a_scenario_in_the_older_style(repo):
    logs = ["${E2E_RESULTS_DIR}:/results"]
    capture = service("exec socat -u TCP-LISTEN:9000,fork OPEN:/results/captured.ndjson,creat,append", volumes=logs)
    script = r"""
    compose() { docker compose -p "memagent-${SCENARIO_ID}" -f "$SCENARIO_DIR/compose.yaml" "$@"; }
    row='{"scenario": "compose-old", "source_id": "web", "event_id": "compose-old:1", "seq": 1}'
    echo "[$row]" > "$E2E_RESULTS_DIR/expected_rows.json"
    echo '/e2e/compose-old/compose-old:1|200' > "$E2E_LOG_DIR/access.log"
    echo "$row" | compose exec -T app socat -u - TCP:capture:9000,retry=50,interval=0.1
    python3 "$REPO_ROOT/tests/e2e/lib/source_evidence.py" --mode nginx-access --input "$E2E_LOG_DIR/access.log" \
      --output "$E2E_RESULTS_DIR/source_rows.json" --scenario "$SCENARIO_ID" --source-id web
    """
    oracle = {
        "policy": "exact_once_ordered",
        "source_policy": "exact_once_ordered",
        "selector": {"field": "scenario", "value": "compose-old"},
    }
    write(repo.e2e, {"harness.yaml": 'project_name: "memagent-{id}"'})
    repo.scenario(
        "compose-old",
        stack({"capture": capture, "app": service()}) | {"run_workload.sh": script, "oracle.json": oracle},
    )
    repo.run("run", "compose-old", "--repeat", 2, "-j", 2).expect(0, "source's log agrees", "waiting for another run")


def test_the_scenario_that_new_writes_passes(repo):
    write(repo.e2e, {"harness.yaml": "github: {install: .}"})
    repo.run("new", "web").expect(0)
    repo.run("run", "web", env={"WEB_IMAGE": IMAGE}).expect(0)


DEBIT = "debit = accounts.Debit(bank_pb2.DebitRequest(account=account, cents=cents))"
REJECT = 'return 402, {"state": "rejected"}'
LATE = '__import__("threading").Timer(0.2, notifier.Send, [bank_pb2.Notice(account=account)]).start(); '


@pytest.mark.parametrize(
    ("old", "new", "red"),
    [
        ("", "", {}),
        (
            "if is_fraud(payment)",
            "if 'good' not in account and is_fraud(payment)",
            {"approved": "fraud was never called"},
        ),
        (DEBIT, f"{DEBIT}; {DEBIT}", {"approved": "calls.accounts.count: expected 1 call of Debit, got 2"}),
        ("cents=cents", "cents=cents + 1", {"approved": "message.cents: expected 1250, got 1251"}),
        (REJECT, LATE + REJECT, {"rejected": "calls.notifier.count: expected 0 calls of Send, got 1"}),
    ],
    ids=["intact", "no fraud check", "double debit", "wrong amount", "late notification"],
)
def test_breaking_the_payment_api_turns_the_right_test_red(repo, old, new, red):
    directory = repo.copy("compose-payments")
    edit(directory / "app/api.py", old, new)
    edit(directory / "scenario.yaml", "tags:", "settle: {deadline: 3s}\ntags:")
    repo.run("run", "compose-payments").expect(1 if red else 0, *red.values())
    result = repo.result("compose-payments")
    assert {test["test_name"] for test in result["tests"] if test["status"] != "passed"} == set(red)
    assert result["suites"][0]["total"] == 3
