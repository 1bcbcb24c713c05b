import gzip
import json
import socket
import subprocess
from pathlib import Path

import pytest
from http_tests import OK, Bench, call, fixture, step
from servers import served
from support import ROOT, TRIVIAL, free_port, write

import harness
from harness.protocols.http.message import SeenRequest


@pytest.fixture
def bench(app):
    return Bench(app)


def fields(test):
    return [deviation.field for deviation in test.deviations]


def test_a_response_is_judged_field_by_field(bench, app):
    request = {"query": {"q": ["a b", "c"]}, "headers": {"X-A": "1"}, "body": '{"a":  1}'}
    echoed = {
        "path": "/echo?q=a+b&q=c",
        "text": '{"a":  1}',
        "headers": {"X-A": "1", "Content-Type": "application/json"},
    }
    result = bench.run(
        step(f"{app.url}/echo", OK | {"body_contains": echoed}, "PUT", request),
        step(f"{app.url}/echo", {"status": 201, "body_contains": {"method": "PUT"}, "headers": {"X-None": "1"}}),
        step(f"{app.url}/echo", OK | {"body": {"method": "GET"}}),
    )
    assert [fields(test) for test in result.tests] == [
        [],
        ["status", "headers.X-None", "body.method"],
        ["body.path", "body.headers", "body.text"],
    ]
    assert result.exit_code == 1


def test_redirects_and_transport_failures(bench, app):
    result = bench.run(
        step(f"{app.url}/moved", {"status": 200, "url": "/echo"}),
        step(f"{app.url}/moved", {"status": 302}),
        step(f"{app.url}/loop"),
        step(bench.url),
        step(f"{app.url}/slow") | {"timeout": "100ms"},
    )
    assert [test.status for test in result.tests] == ["passed", "passed", "error", "error", "error"]
    assert ["more than 10" in result.tests[2].error, "cannot connect" in result.tests[3].error] == [True, True]


def test_the_first_fixture_that_matches_answers(bench):
    bench.environment(
        fixture("/a?x=1", {"status": 201}),
        fixture("/a", {"status": 202}, headers={"X-Key": {"$regex": "^k"}}),
        fixture({"$regex": "^/a"}, {"status": 203, "body": {"ok": True}}),
        fixture("/a", {"status": 204}),
    )
    result = bench.run(
        step(f"{bench.url}/a?x=1&y=2", {"status": 201}, calls=[call("/a", count=1)]),
        step(f"{bench.url}/a", {"status": 202}, request={"headers": {"x-key": "k1"}}),
        step(
            f"{bench.url}/a", {"status": 203, "body": '{"ok": true}', "headers": {"content-type": "application/json"}}
        ),
    )
    assert result.passed, result.reason
    assert result.unused_fixtures == ["dep: fixture 4 (GET /a)"]


def test_a_miss_fails_its_test_and_shows_the_nearest_fixture(bench):
    bench.environment(fixture("/other"), fixture("/pay", method="POST", body={"cents": 5}))
    missed = {"status": 501, "headers": {"X-E2Engine-Mock-Miss": "true"}}
    (test,) = bench.run(step(f"{bench.url}/pay", missed, "POST", {"body": {"cents": 6}})).tests
    assert fields(test) == ["fixtures.dep.body.cents"]
    assert "the nearest is fixture 2 (POST /pay), which differs in body.cents: expected 5, got 6" in test.cause


def test_times_are_counted_for_each_test(bench):
    bench.environment(fixture("/a", {"status": 503}, times=2), fixture("/a"))
    spec = bench.via_app([{"url": "/a"}] * 3, OK | {"body": [503, 503, 200]}, calls=[call("/a", count=3)])
    assert bench.run(spec, spec).passed


@pytest.mark.parametrize("slow", [{"delay": "5s"}, {"fault": "hang"}, {"fault": "reset"}])
def test_a_call_counts_though_its_client_got_no_answer(bench, slow):
    bench.environment(fixture("/a", **slow))
    gave_up = OK | {"body": ["no answer"]}
    assert bench.run(bench.via_app([{"url": "/a", "timeout": 0.2}], gave_up, calls=[call("/a", count=1)])).passed


def test_late_calls_count_and_are_not_credited_to_the_next_test(bench):
    bench.environment(fixture("/a"))
    result = bench.run(
        bench.via_app([{"url": "/a", "after": 0.7}], calls=[call("/a", count=1)]),
        bench.via_app([{"url": "/a", "after": 0.1}], calls=[call("/a", count=0)]),
        bench.via_app([{"url": "/a", "after": 0.1}]),
        bench.via_app([], calls=[call("/a", count=0)]),
        quiet=0.5,
        deadline=5,
    )
    assert [test.status for test in result.tests] == ["passed", "failed", "passed", "passed"]


def test_counts_order_and_other_calls(bench):
    bench.environment(fixture("/a"), fixture("/b"), fixture("/a", method="POST"))
    both = [{"url": "/a"}, {"url": "/b"}]
    result = bench.run(
        bench.via_app(both, calls=[call("/a"), call("/b")], calls_in_order=True, no_other_calls=True),
        bench.via_app(both, calls=[call("/b"), call("/a")], calls_in_order=True),
        bench.via_app(both, calls=[call("/a")], no_other_calls=True),
        bench.via_app(both * 2, calls=[call("/a", count=1), call("/b")]),
        bench.via_app([{"url": "/a", "body": {"n": 1}}], calls=[call("/a", "POST", body={"n": 2})]),
    )
    expected = [[], ["calls.order"], ["calls.other"], ["calls.dep.count"], ["calls.dep.count", "calls.dep.body.n"]]
    assert [fields(test) for test in result.tests] == expected


def test_tagged_tests_never_see_one_anothers_calls(bench):
    bench.environment(fixture("/a"))
    headers = ["E2Engine-Test-Execution-ID", "traceparent"]
    specs = [
        bench.via_app([{"url": f"/a?n={n}", "forward": headers[n % 2]}] * (n % 3), calls=[call("/a", count=n % 3)])
        for n in range(200)
    ]
    result = bench.run(*specs, jobs=16, deadline=10)
    assert result.passed, result.reason
    assert all(c.request["query"] == {"n": [str(n)]} for n, test in enumerate(result.tests) for c in test.calls)


def test_an_untagged_call_under_jobs_is_an_error_and_never_a_pass(bench):
    bench.environment(fixture("/a"))
    result = bench.run(*[bench.via_app([{"url": "/a"}], calls=[call("/a", count=0)])] * 2, jobs=2)
    assert result.status == "error"
    assert "or run with --jobs 1" in result.reason


def test_steps_capture_and_eventually(bench, app):
    first = step(f"{app.url}/echo", method="POST", request={"text": 'a/b "c"'}) | {"capture": {"said": "$.text"}}
    echoed = {"path": "/x/a%2Fb%20%22c%22", "text": '{"v":"a/b \\"c\\""}'}
    second = step(app.url + "/x/{{ said }}", OK | {"body_contains": echoed}, "POST", {"body": {"v": "{{ said }}"}})
    third = step(f"{app.url}/count", OK | {"body": 3}) | {"eventually": "5s"}
    never = step(f"{app.url}/count", OK | {"body": 0}) | {"eventually": "100ms"}
    result = bench.run(
        {"steps": [first, second, third]}, {"steps": [first | {"capture": {"x": "$.no"}}]}, {"steps": [never]}
    )
    assert [fields(test) for test in result.tests] == [[], ["capture.x"], ["body"]]


def test_credentials_are_masked_everywhere_and_still_compared(bench, app, monkeypatch):
    monkeypatch.setenv("TOKEN", "very-secret-token")
    bench.environment(http_target=app.url, request_defaults={"headers": {"Authorization": "Bearer {{ env.TOKEN }}"}})
    sent = call("/echo", headers={"Authorization": "Bearer {{ env.TOKEN }}"})
    wrong = call("/echo", headers={"Authorization": "Bearer another-secret"})
    result = bench.run(
        step(f"{bench.url}/echo", calls=[sent]), step(f"{bench.url}/echo", calls=[wrong]), results_dir="out"
    )
    assert [test.status for test in result.tests] == ["passed", "failed"]
    stored = b"".join(path.read_bytes() for folder in ("out", "state") for path in Path(folder).rglob("*.*"))
    assert [secret for secret in (b"very-secret", b"another-secret", b"cookie-crumbs") if secret in stored] == []


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (step("http://x/{{ env.NOT_SET }}"), "NOT_SET is not set"),
        (step("http://x/", calls=[call("/") | {"service_id": "deb"}]), "did you mean 'dep'"),
        ({"steps": [step("http://x/{{ id }}")]}, "no earlier step captures 'id'"),
        ({"request": {"exec": {"service": "a", "command": "b"}}, "expect": {"exec": {}}}, "needs a stack"),
    ],
    ids=["an unset variable", "an unknown service", "no capture", "exec without a stack"],
)
def test_what_can_be_known_before_sending_is_refused(bench, spec, message):
    bench.environment(fixture("/a"))
    with pytest.raises(harness.Refused, match=message):
        bench.run(spec)


def test_a_suite_selects_the_union_and_sums_it_up(repo, app):
    def test(name, status, **more):
        return {"kind": "Test", "name": name, **more, "spec": step(app.url, {"status": status}) | {"tags": [name[0]]}}

    selectors = {"names": ["al", "ap*"], "tags": ["a"], "ids": ["t-7"]}
    files = {
        "1.json": test("alpha", 200),
        "2.json": test("apple", 200),
        "3.json": test("beta", 500, id="t-77"),
        "4.json": test("gamma", 500),
    }
    write(repo.root / "t", files | {"s.json": {"kind": "TestSuite", "spec": {"selectors": selectors}}})
    result = json.loads(repo.run("test", "t/s.json", "--json").expect(1).out)
    assert [test["test_name"] for test in result["tests"]] == ["alpha", "apple", "beta"]
    assert [(s["status"], s["passed"], s["failed"]) for s in result["suites"]] == [("failed", 2, 1)]
    repo.run("test", "tests").expect(2, "there is no Test")
    assert not (repo.root / "harness-results/result.json").exists()


def test_documents_of_one_file_an_ambiguous_prefix_and_a_suite_that_errs(bench, app):
    tests = [
        {"kind": "Test", "name": name, "spec": step(url, {"status": 500})}
        for name, url in (("aa", app.url), ("ab", bench.url))
    ]

    def run(selector):
        suite = {"kind": "TestSuite", "spec": {"selectors": {"names": [selector]}}}
        return harness.run_tests(
            [write(".", {"all.yaml": "\n---\n".join(map(json.dumps, [*tests, suite]))}) / "all.yaml"]
        )

    assert [(suite.status, suite.failed, suite.errors) for suite in run("a*").suites] == [("error", 1, 1)]
    with pytest.raises(harness.Refused, match="'a' starts aa, ab"):
        run("a")


def test_a_taken_port_and_an_unreachable_target(bench):
    bench.environment(http_target=f"http://127.0.0.1:{free_port()}")
    assert bench.run(step(bench.url, {"status": 502}, calls=[call("/", count=1)])).passed
    with socket.create_server(("127.0.0.1", int(bench.address.split(":")[1]))):
        assert f"cannot listen on {bench.address}: address already in use" in bench.run(step(bench.url)).reason


def test_a_compressed_bomb_is_not_unpacked():
    bomb = gzip.compress(b" " * (80 << 20) + b"{}", 1)
    seen = SeenRequest("POST", "/a", [(b"Content-Encoding", b"gzip")])
    seen.body += bomb
    assert len(seen.text) < 8 * len(bomb)


def test_curl_reaches_a_mock_over_tls_and_only_where_the_file_says(bench, repo):
    with served(repo, bench.environment(fixture("/a", {"status": 200, "text": "hi"}), tls=True)):
        curl = ["curl", "-sS", "--cacert", repo.root / "harness-results/ca.pem"]
        assert subprocess.run([*curl, f"https://{bench.address}/a"], capture_output=True).stdout == b"hi"
        assert (
            subprocess.run([*curl, f"https://{bench.address.replace('.1:', '.2:')}/a"], capture_output=True).returncode
            == 7
        )
    assert bench.run(step(f"https://{bench.address}/a", OK | {"text": "hi"})).passed


def test_the_proxy_passes_a_stream_on_as_it_comes_and_as_it_is(bench, repo, app):
    binary = bytes(range(256))
    with (
        served(repo, bench.environment(http_target=f"{app.url}/base")),
        socket.create_connection(bench.address.split(":"), 5) as client,
    ):
        client.sendall(b"POST /stream HTTP/1.1\r\nHost: x\r\nContent-Length: 256\r\n\r\n" + binary)
        received = b""
        while gzip.compress(binary, mtime=0) not in received:
            received += client.recv(9999)
        app.state["released"].set()
        while not received.endswith(b"0\r\nChecksum: 7\r\n\r\n"):
            received += client.recv(9999)
        assert b"Set-Cookie: a\r\nSet-Cookie: b\r\nContent-Encoding: gzip" in received
        upgrade = subprocess.run(
            ["curl", "-sS", "--http2", "-d", "x=1", f"{bench.url}/echo"], capture_output=True, timeout=10
        )
        assert json.loads(upgrade.stdout)["text"] == "x=1"


def test_a_miss_outside_any_test_fails_the_run(repo):
    environment = (ROOT / "tests/e2e/scenarios/local-quotes/environment.yaml").read_text()
    repo.scenario(
        "s", TRIVIAL | {"environment.yaml": environment, "up.sh": 'curl -s "http://$E2E_SERVICE_RATES/warm-up"'}
    )
    repo.run("run", "s").expect(1, "outside any test, rates has no fixture for GET /warm-up")
