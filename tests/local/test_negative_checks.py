"""`count: 0` and `no_other_calls` hold only where the harness has looked."""

import gzip
import json
import subprocess

import pytest
from http_tests import OK, Bench, call, fixture, step
from support import write

import harness

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
PARTS = {"Content-Type": "multipart/form-data; boundary=b"}
MULTIPART = '--b\r\nContent-Disposition: form-data; name="amount"\r\n\r\n0\r\n--b--\r\n'


@pytest.fixture
def bench(app):
    made = Bench(app)
    made.environment(fixture("/pay", method="POST"))
    return made


SENT_AND_FORBIDDEN = {
    "a form's field": ({"headers": FORM, "text": "amount=0&a=b"}, {"body_contains": {"amount": "0"}}, "failed"),
    "a number in a form": ({"form": {"amount": "0"}}, {"body_contains": {"amount": {"$lte": 0}}}, "failed"),
    "a nested field": ({"form": {"card[number]": "4242"}}, {"body_contains": {"card": {"number": 4242}}}, "failed"),
    "a list in a form": ({"form": {"items[0][id]": "a"}}, {"body_contains": {"items": [{"id": "a"}]}}, "failed"),
    "a part": ({"headers": PARTS, "text": MULTIPART}, {"body_contains": {"amount": 0}}, "failed"),
    "the key form": ({"form": {"b": "2", "a": "1"}}, {"form": {"a": "1", "b": "2"}}, "failed"),
    "another value in a form": ({"form": {"amount": "5"}}, {"body_contains": {"amount": 0}}, "passed"),
    "a part of a text": ({"body": {"note": "card 4242"}}, {"body_contains": {"note": {"$contains": "4242"}}}, "failed"),
    "a declared character set": ({"headers": {"Content-Type": "application/json; charset=latin-1"}, "body": {"a": "é"}}, {"body": {"a": "é"}}, "failed"),
    "XML": ({"text": "<amount>0</amount>"}, {"body_contains": {"amount": 0}}, "error"),
    "a batch": ({"body": [{"amount": 0}]}, {"body_contains": {"amount": 0}}, "error"),
    "a number as text": ({"body": {"amount": "0"}}, {"body_contains": {"amount": 0}}, "error"),
    "a pattern on a number": ({"body": {"card": 4111}}, {"body_contains": {"card": {"$regex": "^4"}}}, "error"),
    "a bound on a text": ({"body": {"n": "9"}}, {"body_contains": {"n": {"$gt": 5}}}, "error"),
    "an unknown encoding": ({"headers": {"Content-Encoding": "odd"}, "text": "x"}, {"text": {"$regex": "4242"}}, "error"),
    "JSON for a form": ({"body": {"a": "1"}}, {"form": {"a": "1"}}, "error"),
    "told apart by a header": ({"text": "<a/>"}, {"headers": {"X-Kind": "json"}, "body_contains": {"a": 0}}, "passed"),
    "no body": ({}, {"body_contains": {"amount": 0}}, "passed"),
    "null": ({"body": {"card": None}}, {"body_contains": {"card": {"$regex": "^4"}}}, "passed"),
    "another number": ({"body": {"amount": "5"}}, {"body_contains": {"amount": 0}}, "passed"),
    "data with a dollar": ({"body": {"$op": 1}}, {"body_contains": {"$literal": {"$op": 1}}}, "failed"),
}  # fmt: skip


@pytest.mark.parametrize("name", SENT_AND_FORBIDDEN)
def test_a_count_of_zero(bench, name):
    sent, pattern, status = SENT_AND_FORBIDDEN[name]
    result = bench.run(step(f"{bench.url}/pay", OK, "POST", sent, calls=[call("/pay", "POST", count=0, **pattern)]))
    assert result.status == status, result.reason


HEAD = "kind: Test\nspec:\n  request: {http: {method: GET, url: 'http://x/'}}\n  expect:\n    "
ENTRY = "http: {status: 200}\n    calls: [{service_id: dep, count: %s, http: {method: GET, path: /, %s}}]"
REFUSED = {
    "null text": ("http: {status: 200, text: }", "'text' is empty, so it checks nothing"),
    "empty body": ("http: {status: 200, body: }", "write null if that is meant"),
    "empty body_contains": ("http: {status: 200, body_contains: {}}", "checks nothing"),
    "empty body_contains as text": ("http: {status: 200, body_contains: '{ }'}", "checks nothing"),
    "empty headers": ("http: {status: 200, headers: {}}", "checks nothing"),
    "empty calls": ("http: {status: 200}\n    calls: []", "say `no_other_calls: true`"),
    "null calls": ("http: {status: 200}\n    calls:", "checks nothing"),
    "null no_other_calls": ("http: {status: 200}\n    no_other_calls: ~", "checks nothing"),
    "null count": (ENTRY % ("null", "text: a"), "'count' is empty"),
    "empty pattern": ("http: {status: 200, text: {$regex: ''}}", "an empty one holds for any text"),
    "a slip": ("http: {status: 200, body: {a: {$regexp: a}}}", "did you mean '$regex'"),
    "a slip in JSON text": ("""http: {status: 200, body: '{"a": {"$Gte": 1}}'}""", "did you mean '$gte'"),
    "any other key under a count of 0": (ENTRY % (0, "body: {$matches: a}"), "would hold for almost anything"),
    "any other key under $not": ("http: {status: 200, body: {$not: {a: {$ref: a}}}}", "is not a matcher"),
    "a matcher of E2Engine": (ENTRY % (0, "body: {operator: nonempty}"), "a matcher of E2Engine"),
    "a name that nothing gives": (ENTRY % (0, "text: '{{ id | upper }}'"), "no earlier step captures 'id'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_check_that_cannot_fail_is_refused_alike_by_validate_and_test(bench, name):
    expect, message = REFUSED[name]
    file = write(".", {"t.yaml": HEAD + expect}) / "t.yaml"
    with pytest.raises(harness.Refused) as refusal:
        harness.run_tests([file], "env.json")
    assert harness.validate([file]) == list(refusal.value.problems)
    assert (message in refusal.value.problems[0].message, refusal.value.problems[0].line) == (
        True,
        5 + expect.count("\n"),
    )


@pytest.mark.parametrize(
    "expect",
    ["http: {status: 200, body: {$ref: a, $top: 1, $filter: b}}", "http: {status: 200, body: null}", "http: {status: 200}\n    calls: []\n    no_other_calls: true"],
    ids=["data with dollars", "a null body", "no calls at all"],
)  # fmt: skip
def test_what_does_check_something_is_taken(expect):
    assert harness.validate([write(".", {"t.yaml": HEAD + expect}) / "t.yaml"]) == []


def test_validate_of_one_file_knows_its_scenario(repo):
    test = {"kind": "Test", "spec": step("http://x/", calls=[call("/")])}
    directory = repo.scenario("s", {"tests/t.json": test, "workload.yaml": "steps: [{fault: {outage: none, for: 1s}}]"})
    repo.run("validate", directory / "workload.yaml").expect(1, "there is no sink 'none'", "1 problem")
    repo.run("validate", directory / "tests/t.json").expect(1, "needs an Environment", "1 problem")


PROTO = {"internal": {"package": "p", "service": "S", "methods": [{"name": "M"}]}}
GRPC = {
    "kind": "grpc",
    "proto": PROTO,
    "mode": "mocked",
    "fixtures": [{"when": {"grpc": {"method": "M"}}, "then": {"grpc": {}}}],
}
UNREADABLE = {
    "a refused certificate": ({"tls": True}, "curl -s https://%s/pay", "have the client trust $E2E_CA_FILE"),
    "plain at a TLS port": ({"tls": True}, "curl -s http://%s/pay", "not TLS"),
    "TLS at a plain port": ({}, "curl -sk https://%s/pay", "not an HTTP/1.1 request"),
    "HTTP/2": ({}, "curl -s --http2-prior-knowledge http://%s/pay", "not an HTTP/1.1 request"),
    "TLS at a proxy": ({"mode": "real", "fixtures": None, "http_target": "http://127.0.0.1:1"}, "curl -sk https://%s/", "not an HTTP/1.1"),
    "HTTP at gRPC": (GRPC, "curl -s http://%s/", "not gRPC"),
    "a refused certificate at gRPC": (GRPC | {"tls": True}, "curl -s https://%s/", "handshake that failed"),
    "a port probe": ({}, "a=%s; : > /dev/tcp/${a/://}", None),
    "a port probe at TLS": ({"tls": True}, "a=%s; : > /dev/tcp/${a/://}", None),
    "a port probe at gRPC": (GRPC, "a=%s; : > /dev/tcp/${a/://}", None),
}  # fmt: skip


@pytest.mark.parametrize("name", UNREADABLE)
def test_traffic_that_a_boundary_cannot_read(bench, app, name):
    service, command, phrase = UNREADABLE[name]
    bench.environment(fixture("/pay"), **service)
    app.state["command"] = command % bench.address
    part = {"grpc": {"service": "p.S", "method": "M"}} if "proto" in service else {"http": call("/pay")["http"]}
    result = bench.run(
        step(f"{app.url}/run", no_other_calls=True),
        step(f"{app.url}/run", calls=[{"service_id": "dep", "count": 0, **part}]),
        step(f"{app.url}/run", calls=[{"service_id": "dep", **part}]),
        step(f"{app.url}/run"),
        deadline=0.2,
        quiet=0.1,
    )
    assert [test.status for test in result.tests] == [*["error" if phrase else "passed"] * 2, "failed", "passed"]
    assert not phrase or all(phrase in test.cause and "dep got" in test.cause for test in result.tests[:3])


@pytest.mark.parametrize("real", [False, True], ids=["a mock", "a proxy without its target"])
@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"POST http://dep/pay HTTP/1.1\r\nHost: dep\r\nContent-Length: 8\r\n\r\n", "failed"),
        (b"POST /pay HTTP/1.1\r\nHost: dep\r\nContent-Length: 99\r\n\r\n", "error"),
    ],
    ids=["a whole URL and a late body", "a body that ends early"],
)
def test_a_call_counts_however_it_is_put(bench, app, real, sent, status):
    if real:
        bench.environment(http_target="http://127.0.0.1:1")
    write(".", {"head": sent})
    app.state["command"] = (
        f"""a={bench.address}; (cat {write(".", {}).resolve()}/head; sleep 0.1; printf '{{"n": 0}}') > /dev/tcp/${{a/://}}"""
    )
    forbidden = call("/pay", "POST", count=0, body_contains={"n": 0})
    assert bench.run(step(f"{app.url}/run", calls=[forbidden]), quiet=0.2).status == status


def test_a_compressed_call_is_read(bench, app):
    file = write(".", {"body": gzip.compress(json.dumps({"n": 0}).encode())}).resolve() / "body"
    app.state["command"] = subprocess.list2cmdline(
        ["curl", "-s", "-H", "Content-Encoding: identity, gzip", "--data-binary", f"@{file}", f"{bench.url}/pay"]
    )
    assert bench.run(step(f"{app.url}/run", calls=[call("/pay", "POST", count=0, body={"n": 0})])).status == "failed"
