"""Past a limit there is an error that names it, under a cap on memory and on processor time."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from http_tests import OK, Bench, call, step
from support import EXACT, QUICK, SINK, TRIVIAL, write

ENDLESS = r"^(\w+\s?)+$"
SENTENCE = "Your order has been accepted and will be shipped within three working days."
TO_SINK = '> "/dev/tcp/${E2E_SINK_CAPTURE/://}"'
ROWS = {"oracle.json": EXACT, "scenario.yaml": SINK + QUICK, "expected_rows.json": [{"event_id": 1}]}


def capped(repo, *arguments, limits="-d 1000000 -t 30", **options):
    return repo.run(
        *arguments,
        program=["bash", "-c", f'ulimit {limits}; exec "$@"', "-", sys.executable, "-m", "harness"],
        **options,
    )


def emitting(fields, count=1):
    workload = {"steps": [{"emit": {"count": count, "fields": fields, "to": {"file": "a"}}}]}
    return {"oracle.json": EXACT, "scenario.yaml": SINK + QUICK, "workload.yaml": workload}


PAST_A_LIMIT = {
    "a script's output": (TRIVIAL | {"run_workload.sh": "yes"}, 3, "limit of 256 MiB to run_workload.log"),
    "output in the background": (TRIVIAL | {"up.sh": "yes &", "run_workload.sh": "sleep 60"}, 3, "limit of 256 MiB to up.log"),
    "the capture": (ROWS | {"run_workload.sh": f"yes {{}} {TO_SINK}"}, 3, "capture is larger than the limit of 40 MiB"),
    "a line": (ROWS | {"run_workload.sh": f"(head -c 17M /dev/zero | tr '\\0' x; echo; echo '{{\"event_id\": 1}}') {TO_SINK}"}, 3, "limit of 16 MiB"),
    "an event": (emitting({"a": "{{ 'x' * 17000000 }}{{ seq }}"}, 1000), 3, "an event is larger than the limit"),
    "a template": (emitting({"a": "{{ 'x' * 10 ** 10 }}"}), 2, "larger than the limit of 64 MiB"),
    "a count": (emitting({}, 10**12), 2, "must be at most 100000000"),
    "a pattern in a wait": (TRIVIAL | {"run_workload.sh": f'echo "{SENTENCE}" > "$E2E_RESULTS_DIR/a"; source "$E2E_SHELL_LIB"; run_default_phase run_workload', "workload.yaml": {"steps": [{"wait": {"log": {"file": "a", "pattern": ENDLESS}}}]}}, 3, "stopped at its time limit"),
    "a pattern in a row": (ROWS | {"expected_rows.json": [{"event_id": 1, "a": {"$regex": ENDLESS}}], "run_workload.sh": f"""echo '{{"event_id": 1, "a": "{SENTENCE}"}}' {TO_SINK}"""}, 3, ENDLESS),
}  # fmt: skip


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_scenario_past_a_limit(repo, name):
    files, code, phrase = PAST_A_LIMIT[name]
    repo.scenario("s", files)
    capped(repo, "run", "s", env={"HARNESS_CAPTURE_LIMIT": "40"}).expect(code, phrase)


@pytest.mark.parametrize("where", ["response", "call", "fixture"])
def test_a_pattern_that_backtracks_for_ever_is_an_error_with_its_name(app, where):
    bench, text = Bench(app), {"text": {"$regex": ENDLESS}}
    when = {"http": {"method": "POST", "path": "/", **(text if where == "fixture" else {})}}
    bench.environment({"when": when, "then": {"http": OK | {"text": SENTENCE}}})
    calls = {"calls": [call("/", "POST", **text)]} if where == "call" else {}
    result = bench.run(step(bench.url, OK | (text if where == "response" else {}), "POST", {"text": SENTENCE}, **calls))
    assert (result.status, ENDLESS in result.reason) == ("error", True)


def test_responses_are_not_kept_after_their_test(repo, app):
    app.state["/page"] = json.dumps([{"a": 1}] * 200_000).encode()
    spec = step(f"{app.url}/page", OK | {"body": {"$length": 200_000}})
    write(repo.root, {f"t/{number}.json": {"kind": "Test", "spec": spec} for number in range(25)})
    capped(repo, "test", "t", limits="-d 500000").expect(0, "25 tests passed")


@pytest.mark.parametrize(
    ("limits", "code", "phrase"), [("-Sn 100", 0, "300 events"), ("-n 100", 3, "ulimit -Hn")], ids=["soft", "hard"]
)
def test_a_lack_of_descriptors_is_never_the_systems_loss(repo, limits, code, phrase):
    send = 'for n in $(seq 300); do (echo "{\\"event_id\\": $n}"; exec sleep 60) ' + TO_SINK + " & done"
    files = {
        "expected_rows.json": [{"event_id": n} for n in range(1, 301)],
        "oracle.json": {"policy": "exact_once_unordered"},
    }
    repo.scenario("s", ROWS | files | {"run_workload.sh": send, "scenario.yaml": SINK + "settle: {quiet: 50ms}"})
    capped(repo, "run", "s", limits=limits).expect(code, phrase)


def test_a_refusal_never_crashes_the_interpreter(repo):
    write(repo.root, {"t.yaml": "kind: Tset\nspec: {}"})
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda n: repo.run("test", "t.yaml", f"--results-dir=out{n}").code, range(12))) == {2}
