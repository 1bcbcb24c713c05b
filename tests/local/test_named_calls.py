"""Which Test a call belongs to."""

import json
import os
import signal
import sys

import pytest
from http_tests import OK, Bench, call, fixture, step
from support import TRIVIAL, write

OWN = "/a?for={{ unique }}"


@pytest.fixture
def bench(app):
    made = Bench(app)
    made.environment(fixture("/a"), fixture("/a", method="POST"))
    return made


def statuses(result):
    return [test.status for test in result.tests]


def test_two_anonymous_bugs_do_not_cancel_out(bench):
    result = bench.run(
        bench.via_app([{"url": "/a", "after": 0.8}], calls=[call("/a", count=0)]),
        bench.via_app([], calls=[call("/a", count=1)]),
        quiet=None,
    )
    assert statuses(result) == ["failed", "failed"]


def test_the_verdict_says_which_tests_rest_on_timing_and_how_to_avoid_it(bench):
    anonymous = bench.via_app([{"url": "/a"}], calls=[call("/a", count=1)])
    result = bench.run(*[anonymous] * 4, bench.via_app([{"url": OWN}], calls=[call(OWN, count=1)]), quiet=0.55)
    assert result.reason == "5 tests passed; 4 had calls that were told apart by timing alone (550 ms)"
    assert "put {{ unique }} in each Test's request" in result.notes[0]


@pytest.mark.parametrize(
    ("made", "entry"),
    [
        ({"url": OWN}, call(OWN, count=1)),
        ({"url": "/a", "body": {"to": "{{ unique | upper }}@example.com"}}, call("/a", "POST", body={"to": "{{ unique | upper }}@example.com"}, count=1)),
    ],
    ids=["in the query", "in the body"],
)  # fmt: skip
def test_a_named_call_belongs_to_its_test_whenever_it_comes(bench, made, entry):
    result = bench.run(
        bench.via_app([made, made | {"after": 0.4}], calls=[entry]),
        bench.via_app([made | {"after": 0.3}]),
        bench.via_app([], calls=[entry]),
        bench.via_app([made | {"after": 0.2}], calls=[entry]),
        deadline=1,
    )
    assert statuses(result) == ["failed", "passed", "failed", "passed"]
    assert [len(test.calls) for test in result.tests] == [2, 1, 0, 1]


def test_named_tests_have_no_window_between_them_and_one_at_the_end(bench):
    named = bench.via_app([{"url": OWN}], calls=[call(OWN, count=1)])
    late = bench.via_app([{"url": OWN, "after": 0.8}], calls=[call(OWN, count=0)])
    result = bench.run(*[named] * 30, late, quiet=None, deadline=9)
    assert statuses(result) == ["passed"] * 30 + ["failed"]
    assert result.tests[-1].calls[0].at > result.tests[-1].finished_at
    assert not result.notes


def test_a_uuid_names_a_call_and_a_header_wins_over_a_value(bench, app):
    keeps = step(f"{app.url}/keep", method="POST", request={"text": "{{ unique }}"}, calls=[call(OWN, count=0)])
    kept = step(f"{app.url}/kept") | {"capture": {"theirs": "text"}}
    made = {"url": "/a?for={{ theirs }}", "forward": "traceparent"}
    result = bench.run(
        keeps,
        bench.via_app([{"url": "/a?id={{ uuid() }}", "after": 0.1}]),
        {"steps": [kept, bench.via_app([made])]},
        quiet=0.5,
    )
    assert (statuses(result), [len(test.calls) for test in result.tests]) == (["passed"] * 3, [0, 1, 1])


def test_a_call_with_the_values_of_two_tests_counts_for_each(bench, app):
    keeps = step(f"{app.url}/keep", method="POST", request={"text": "{{ unique }}"}, calls=[call(OWN, count=0)])
    kept = step(f"{app.url}/kept") | {"capture": {"theirs": "text"}}
    both = bench.via_app(
        [{"url": "/a?for={{ theirs }}&also={{ unique }}"}], calls=[call("/a?also={{ unique }}", count=1)]
    )
    assert statuses(bench.run(keeps, {"steps": [kept, both]})) == ["failed", "passed"]


def test_named_tests_run_together_without_a_header(bench):
    specs = [bench.via_app([{"url": OWN}] * (n % 3), calls=[call(OWN, count=n % 3)]) for n in range(60)]
    assert bench.run(*specs, jobs=8, deadline=10).reason == "60 tests passed"


def test_a_slow_named_call_lengthens_the_window(bench):
    slow = bench.via_app([{"url": OWN, "after": 1.2}, {"url": OWN, "after": 3.1}], calls=[call(OWN, count=1)])
    assert "expected 1 call of GET" in bench.run(slow, quiet=None, deadline=9).reason


def test_a_heartbeat_is_no_reason_for_an_error(bench):
    beats = [{"url": "/a", "after": n / 20} for n in range(1, 40)]
    assert bench.run(bench.via_app(beats, calls=[call("/a")]), quiet=0.2, deadline=1).passed


def test_calls_are_stored_with_their_responses(bench, app):
    bench.environment(http_target=app.url)
    bench.run(step(f"{bench.url}/count"), results_dir="out")
    stored = json.loads(write("out", {}).joinpath("calls.ndjson").read_text())
    assert (stored["summary"], stored["response"]["status"], stored["response"]["body"]) == ("GET /count", 200, 1)
    assert stored["answered_at"] >= stored["at"]


AT_STOP = """
import os, pathlib, signal, sys, time, urllib.request
from http.server import *
seen = []
class App(BaseHTTPRequestHandler):
    def do_GET(self):
        seen.append(self.path); self.send_response(200); self.end_headers()
signal.signal(signal.SIGTERM, lambda *_: os._exit(os.system("curl -s http://$E2E_SERVICE_DEP" + %s)))
server = HTTPServer(("127.0.0.1", %d), App); pathlib.Path("ready").touch(); server.serve_forever()
"""


@pytest.mark.parametrize(
    ("path", "entry", "code"),
    [("seen[0]", OWN, 1), ("'/a'", "/a", 1), ("'/goodbye'", "/a", 0)],
    ids=["named", "anonymous", "a goodbye without a fixture"],
)
def test_a_call_in_the_stop(repo, bench, path, entry, code):
    port = int(Bench(None).address.split(":")[1])
    spec = step(f"http://127.0.0.1:{port}{OWN}", OK, calls=[call(entry, count=0)], no_other_calls=True)
    files = {"app.py": AT_STOP % (path, port), "up.sh": "python3 app.py & until [ -e ready ]; do sleep 0.02; done"}
    files |= {
        "environment.yaml": bench.environment(fixture("/a")).read_bytes(),
        "tests/t.json": {"kind": "Test", "spec": spec},
    }
    repo.scenario("s", files | {"scenario.yaml": "settle: {quiet: 50ms}"})
    repo.run("run", "s").expect(code, *["got 1; it came in the stop"] * code)


def test_a_call_that_carries_a_markers_id_is_not_judged(repo, bench, app):
    """The mock's one answer goes to the event, so the marker's call has no fixture."""
    emit = {"to": {"http": {"url": bench.url + "/a?id={{ event_id }}"}}}
    files = {
        "environment.yaml": bench.environment(fixture("/a", times=1)).read_bytes(),
        "workload.yaml": {"steps": [{"emit": emit}]},
        "oracle.json": {"policy": "exact_once_ordered"},
        "scenario.yaml": "settle: {quiet: 50ms, deadline: 1s}",
        "up.sh": """echo '{"scenario": "s", "source_id": "app", "event_id": "s:1", "seq": 1}' > "$E2E_RESULTS_DIR/captured.ndjson" """,
    }
    repo.scenario("s", files)
    repo.run("run", "s").expect(0)
    assert (repo.results("s") / "calls.ndjson").read_text().count("\n") == 1


def test_a_new_round_has_no_earlier_calls_and_unused_fixtures(repo, bench):
    environment = bench.environment(fixture("/a", {"status": 503}, times=1), fixture("/a")).read_bytes()
    script = (
        'test "$(curl -s -o /dev/null -w "%{http_code}" "$E2E_SERVICE_DEP/a")" = 503; curl -s "$E2E_SERVICE_DEP/$MORE"'
    )
    files = {
        "environment.yaml": environment,
        "run_workload.sh": f"set -e; {script}",
        "scenario.yaml": "settle: {quiet: 50ms}",
    }
    repo.scenario("s", TRIVIAL | files)
    repo.run("run", "s", "--keep", env={"MORE": "typo"}).expect(1, "no fixture for GET /typo", "verify failed")
    repo.run("run", "s", "--phase", "run_workload", "--phase", "verify", env={"MORE": "a"}).expect(0)
    repo.run("down").expect(0)
    assert "/typo" in (repo.results("s") / "rounds/1/calls.ndjson").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_the_caller_of_run_tests_can_still_be_stopped(repo, bench, number):
    bench.run(step(f"{bench.url}/a"))
    code = f"import harness, os, time; harness.run_tests(['tests'], 'env.json', quiet=0); os.kill(os.getpid(), {number}); time.sleep(9)"
    assert repo.run("-c", code, program=[sys.executable], cwd=os.getcwd()).code == -number
