import re
import sys

from http_tests import fixture
from support import SINK, TRIVIAL, doc_blocks, write

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-v", "--tb=short"]
RATES = {"id": "rates", "kind": "http", "mode": "mocked", "address": "rates:8080"}
PROTO = {"internal": {"package": "door", "service": "Bell", "methods": [{"name": "Ring"}]}}
RING = {"when": {"grpc": {"method": "Ring"}}, "then": {"grpc": {"status": "OK"}}}
BELL = {"id": "bell", "kind": "grpc", "mode": "mocked", "address": "bell:9091", "proto": PROTO, "fixtures": [RING]}
FILES = TRIVIAL | {
    "environment.yaml": {
        "kind": "Environment",
        "spec": {"services": [RATES | {"fixtures": [fixture("/once", times=1), fixture("/typed")]}, BELL]},
    },
    "scenario.yaml": SINK + "settle: {quiet: 30ms, deadline: 4s}\nopenapi: {rates: rates.yaml}",
    "rates.yaml": "openapi: 3.1.0\npaths: {/typed: {get: {parameters: [{name: n, in: query, required: true}]}}}",
    "up.sh": 'echo "$SCENARIO_ID" >> "$REPO_ROOT/started"',
}
TESTS = """
import socket

import grpc
import harness
import httpx
import pytest

EARLIER = {}
WHEN = {"http": {"method": "GET", "path": "/once"}}

@pytest.fixture
def running(shared_scenario):
    return shared_scenario("local-quotes")

def get(running, path):
    return running.client("rates", 8080).get(path).status_code

def emit(running, n):
    with socket.create_connection(running.address("capture", 9000)) as connection:
        connection.sendall(b'{"n": %d}\\n' % n)

def test_first(running, shared_scenario):
    assert shared_scenario("local-quotes") is running
    running.mock("rates", when=WHEN, then={"http": {"status": 201}}, times=1)
    assert [get(running, "/once"), get(running, "/once")] == [201, 200]
    running.mock("rates", when=WHEN, then={"http": {"status": 202}})
    assert httpx.get(f"http://{running.address('rates', 8080)}/once", trust_env=False).status_code == 201
    assert get(running, "/once") == 202
    emit(running, 1)
    assert len(running.calls(at_least=4)) == 4 and running.rows(at_least=1) == [{"n": 1}]
    EARLIER.update(running.client("rates", 8080).headers)

def test_fresh(running):
    late = httpx.get(f"http://{running.address('rates', 8080)}/late", headers=EARLIER, trust_env=False)
    assert late.status_code == 501 and get(running, "/once") == 200
    assert httpx.get(f"http://{running.address('rates', 8080)}/once", trust_env=False).status_code == 200
    emit(running, 2)
    assert [call.summary for call in running.calls()] == ["GET /once"] * 2 and running.rows(at_least=1) == [{"n": 2}]

def test_grpc(running):
    running.mock("bell", when={"grpc": {"method": "Ring"}}, then={"grpc": {"status": "NotFound"}})
    with grpc.insecure_channel(str(running.address("bell", 9091)), [("grpc.enable_http_proxy", 0)]) as channel:
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            channel.unary_unary("/door.Bell/Ring")(b"", timeout=10)

def test_a_miss(running):
    assert get(running, "/named") == 501

def test_an_anonymous_miss(running):
    httpx.get(f"http://{running.address('rates', 8080)}/anonymous", trust_env=False)

def test_a_breach(running):
    assert get(running, "/typed") == 200

def test_a_miss_before_another_round(running):
    running.run_phases("run_workload")
    get(running, "/between")
    running.run_phases("run_workload")

def test_bad_mocks(running):
    assert get(running, "/typed?n=1") == 200
    with pytest.raises(harness.Refused, match="did you mean 'rates'"):
        running.mock("rate", when=WHEN, fault="reset")
    with pytest.raises(harness.Refused, match="unknown key 'staus'"):
        running.mock("rates", when=WHEN, then={"http": {"staus": 200}})
    with pytest.raises(harness.Refused, match="reqest"):
        running.mock("rates", when=WHEN, then={"http": {"status": 200, "text": "{{ reqest.path }}"}})

@pytest.mark.parametrize("time", [1, 2])
def test_no_start(shared_scenario, time):
    shared_scenario("no-start")
"""


def outcomes(ran):
    return re.findall(r"(?m)^\S+::test_(\S+) ([A-Z]+)", ran.out)


def test_each_test_has_a_round_of_its_own_on_one_stack(repo):
    repo.scenario("local-quotes", FILES)
    repo.scenario("no-start", TRIVIAL | {"up.sh": FILES["up.sh"] + "; echo no luck; exit 1"})
    write(repo.root, {"test_own.py": TESTS} | {name: code for _, name, code in doc_blocks("docs/pytest.md")})
    misses = [f"no fixture for GET /{path}" for path in ("named", "anonymous", "between")]
    ran = repo.run(program=PYTEST).expect(1, *misses, "query.n: expected a value", "no luck", "6 failed, 5 passed in")
    passed = [name for name, outcome in outcomes(ran) if outcome == "PASSED"]
    assert passed == ["first", "fresh", "grpc", "bad_mocks", "a_rate_of_its_own"], ran.said
    assert (repo.root / "started").read_text().split() == ["local-quotes", "no-start"]


# A family whose one service is dead once a file says so.
FRAIL = """
from pathlib import Path
from harness.families.base import Family
from harness.model.errors import Death

class Frail(Family):
    async def check(self):
        if (self.context.results / "dead").exists():
            raise Death("service app died with exit code 7")
"""
DEATHS = """
def test_a_death(shared_scenario):
    (shared_scenario("s").results_dir / "dead").touch()

def test_the_next_has_a_new_stack(shared_scenario):
    shared_scenario("s")
"""


def test_a_death_fails_its_test_and_a_miss_outside_tests_fails_the_run(repo, tmp_path):
    entry = {"frail-1.dist-info/entry_points.txt": "[harness.families]\nfrail = frail:Frail"}
    site = write(
        tmp_path / "site", entry | {"frail.py": FRAIL, "frail-1.dist-info/METADATA": "Name: frail\nVersion: 1"}
    )
    up = FILES["up.sh"] + '; curl -s --noproxy "*" "http://$E2E_SERVICE_RATES/early"'
    repo.scenario("s", FILES | {"scenario.yaml": "family: frail", "up.sh": up})
    write(repo.root, {"test_own.py": DEATHS})
    ran = repo.run(program=PYTEST, env={"PYTHONPATH": str(site)})
    ran.expect(1, "died with exit code 7", "s, while no test was running: rates has no fixture for GET /early")
    later = "the_next_has_a_new_stack"
    assert outcomes(ran) == [("a_death", "FAILED"), (later, "PASSED"), (later, "ERROR")]
    assert (repo.root / "started").read_text() == "s\ns\n"
