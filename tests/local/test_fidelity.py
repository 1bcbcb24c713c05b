"""What is sent is what was written, and what is compared is what came."""

import json
import socket

import cramjam
import pytest
from http_tests import OK, Bench, call, fixture, step
from servers import served
from support import EXACT, QUICK, SINK, write

import harness


@pytest.fixture
def bench(app):
    return Bench(app)


@pytest.mark.parametrize(
    ("written", "sent"),
    [("/a%3Ab?t=10%3a00&c=x%2Fy&d=a/b:c", None), ("/a/../b//c/./%2e%2E?&x&=", None), ("/é b?q=é b#part", "/%C3%A9%20b?q=%C3%A9%20b")],
    ids=["escapes", "dots and gaps", "what cannot stand"],
)  # fmt: skip
def test_a_url_goes_out_as_it_was_written(bench, app, written, sent):
    result = bench.run(step(app.url + written, OK | {"body_contains": {"path": sent or written}}))
    assert result.passed, result.reason


def test_an_escaped_slash_is_no_separator(bench):
    bench.environment(fixture("/a/b", {"status": 201}), fixture("/a%2fb", {"status": 202}))
    result = bench.run(step(f"{bench.url}/%61%2Fb", {"status": 202}, calls=[call("/a/b", count=0)]))
    assert (result.status, result.tests[0].calls[0].summary) == ("passed", "GET /%61%2Fb")


def test_numbers_and_character_sets_go_out_as_they_were_written(app):
    test = "kind: Test\nspec: {request: {http: {method: POST, url: '%s/keep', %s}}, expect: {http: {status: 200}}}"
    for content, sent in (
        ("body: [10.0, 19.90, 0.1, 1234567890.123456789, 3]", b"[10.0,19.90,0.1,1234567890.123456789,3]"),
        ("text: é, headers: {Content-Type: 'text/plain; charset=ISO-8859-1'}", b"\xe9"),
        ("form: {a: [é, b c]}", b"a=%C3%A9&a=b+c"),
    ):
        assert harness.run_tests([write(".", {"t.yaml": test % (app.url, content)}) / "t.yaml"]).passed
        assert app.state["/kept"] == sent


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Content-Type": "application/json; charset=utf-16"}, '{"a": "é"}'.encode("utf-16")),
        ({"Content-Encoding": "br"}, bytes(cramjam.brotli.compress('{"a": "é"}'.encode()))),
        ({"Content-Encoding": "zstd"}, bytes(cramjam.zstd.compress('{"a": "é"}'.encode()))),
        ({"Content-Encoding": "deflate"}, bytes(cramjam.deflate.compress('{"a": "é"}'.encode()))),
    ],
    ids=["utf-16", "br", "zstd", "bare deflate"],
)
def test_a_response_is_read_as_it_declares(bench, app, headers, body):
    app.state["/page"], app.state["headers"] = body, headers
    result = bench.run(*(step(f"{app.url}/page", OK | {"body": {"a": text}}) for text in "ée"))
    assert [test.status for test in result.tests] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("expected", "actual", "passes"),
    [
        ("1234567890.123456789", "1234567890.123456701", False),
        ("1234567890.123456789", "1234567890.1234567", False),
        ("1234567890.123456789", "1.2345678901234567890e9", True),
        ("0.1", "0.10000000000000001", True),
        ("0.10000000000000001", "0.1", False),
        ("0.1", "0.10000000000000002", False),
        ("1.50", "1.5", True),
    ],
)
@pytest.mark.parametrize("row", ['{"event_id": 1, "v": %s}', '{"v": %s}'], ids=["a field", "the identity"])
def test_decimals_are_compared_exactly(row, expected, actual, passes):
    write(".", {"o.json": EXACT, "e.ndjson": row % expected, "a.ndjson": row % actual})
    assert harness.judge("o.json", "e.ndjson", "a.ndjson").passed == passes


@pytest.mark.parametrize("depth", [100, 300, 600, 5000])
def test_a_deep_row_or_response_costs_no_verdict(bench, app, depth):
    deep = '{"a":' * depth + "null" + "}" * depth
    write(".", {"o.json": EXACT, "e.ndjson": '{"event_id": 1, "v": 1}', "a.ndjson": f'{{"event_id": 1, "v": {deep}}}'})
    assert harness.judge("o.json", "e.ndjson", "a.ndjson", results_dir="rows").status == "failed"
    app.state["/page"] = deep.encode()
    assert bench.run(step(f"{app.url}/page", OK | {"body": {"a": 1}}), results_dir="out").status == "failed"


REDIRECTS = {
    "to a login page": ("/login", {}, OK, "failed"),
    "with the body checked": ("/login", {}, OK | {"text": "sign in"}, "passed"),
    "with the URL checked": ("/login", {}, OK | {"url": "/login"}, "passed"),
    "with another URL expected": ("/login", {}, OK | {"url": {"$regex": "/orders/1$"}}, "failed"),
    "with a cookie": ("/me", {"Set-Cookie": "session=ann; HttpOnly"}, OK, "passed"),
    "to a trailing slash": ("/orders/", {}, OK, "passed"),
}


@pytest.mark.parametrize("name", REDIRECTS)
def test_a_status_that_came_after_a_redirect(bench, name):
    location, headers, expect, status = REDIRECTS[name]
    bench.environment(
        fixture("/orders", {"status": 302, "headers": {"Location": location, **headers}}, "POST"),
        fixture("/login", OK | {"text": "sign in"}),
        fixture("/me", headers={"Cookie": "session=ann"}),
        fixture("/orders/"),
    )
    (test,) = bench.run(step(f"{bench.url}/orders", expect, "POST", {"body": {}})).tests
    assert (test.status, test.response["http"]["redirects"]) == (status, [f"302 -> GET {bench.url}{location}"])


@pytest.mark.parametrize("real", [False, True], ids=["a slow mock", "a proxy"])
def test_a_client_that_closes_its_sending_side_gets_its_answer(bench, repo, app, real):
    environment = bench.environment(http_target=app.url) if real else bench.environment(fixture("/a", delay="100ms"))
    with served(repo, environment), socket.create_connection(bench.address.split(":"), 5) as client:
        client.sendall(b"GET /a HTTP/1.1\r\nHost: a\r\n\r\n")
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    "line",
    [b'{"scenario": "s", "event_id": "s:1", "ratio": NaN}', b'{"scenario": "s", "event_id": "s:1", "who": "\xe9"}', b'{"scenario":"s","even'],
    ids=["NaN", "Latin-1", "cut off"],
)  # fmt: skip
def test_a_source_does_not_agree_over_a_line_that_cannot_be_read(repo, line):
    files = {"odd": line + b"\nstarting s\n", "up.sh": 'cp odd "$E2E_RESULTS_DIR/app.log"', "oracle.json": EXACT}
    emits = "steps: [{emit: {to: {file: app.log}}}]"
    forward = '; tail -n +3 -s 0.02 -F "$E2E_RESULTS_DIR/app.log" > "/dev/tcp/${E2E_SINK_CAPTURE/://}" &'
    settings = SINK + QUICK + "source: {parser: json-lines, file: app.log}"
    directory = repo.scenario(
        "s", files | {"up.sh": files["up.sh"] + forward, "workload.yaml": emits, "scenario.yaml": settings}
    )
    repo.run("run", "s").expect(1, "the source's log has 1 malformed row")
    repo.run("oracle", repo.results("s")).expect(1, "the source's log has 1 malformed row")
    evidence = ["--mode=json-lines", f"--input={directory / 'odd'}", "--output=r.json", "--scenario=s", "--source-id=a"]
    repo.run("evidence", *evidence).expect(0, "0 rows written to r.json; 1 line could not be read")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "bare CR"])
def test_a_log_may_end_its_lines_in_any_way(end):
    write(".", {"a.log": "".join(json.dumps({"scenario": "s", "seq": n}) + end for n in range(3)).encode()})
    assert harness.extract_evidence("json-lines", "a.log", "r.json", scenario="s", source_id="a") == 3


def attribute(key, value):
    return {"key": key, "value": {"stringValue": value}}


ID = attribute("event_id", "1")
SPAN = {
    "name": "n",
    "kind": 2,
    "status": {"code": 2, "message": "m"},
    "events": [{"name": "e", "attributes": [ID]}],
    "attributes": [ID],
}
POINT = {"count": "2", "sum": 3.5, "min": 1, "max": 2.5, "attributes": [ID]}
OTLP = {
    "an attribute does not stand in": ("logs", {"logRecords": [{"attributes": [ID, attribute("trace_id", "01")]}]}, {"trace_id": {"$absent": True}, "attributes.trace_id": "01"}),
    "a log": ("logs", {"scope": {"name": "lib"}, "logRecords": [{"severityNumber": 9, "eventName": "e", "attributes": [ID]}]}, {"severity_number": 9, "event_name": "e", "scope.name": "lib"}),
    "a span": ("traces", {"spans": [SPAN]}, {"kind": 2, "status": {"code": 2, "message": "m"}, "events": [{"name": "e", "attributes": {"event_id": "1"}}]}),
    "a point": ("metrics", {"metrics": [{"name": "m", "unit": "ms", "histogram": {"aggregationTemporality": 1, "dataPoints": [POINT]}}]}, {"unit": "ms", "aggregation_temporality": 1, "value": {"count": 2, "sum": 3.5, "min": 1, "max": 2.5}}),
}  # fmt: skip


@pytest.mark.parametrize("name", OTLP)
def test_an_otlp_row_has_every_field_of_its_record(repo, name):
    signal, scoped, expected = OTLP[name]
    plural = {"logs": "Logs", "traces": "Spans", "metrics": "Metrics"}[signal]
    post = f'curl -sf -H "Content-Type: application/json" --data-binary @request.json "$OTEL_EXPORTER_OTLP_ENDPOINT/v1/{signal}"'
    files = {
        "request.json": {f"resource{plural}": [{f"scope{plural}": [scoped]}]},
        "expected_rows.json": [{"event_id": "1"} | expected],
    }
    repo.scenario("otlp-s", files | {"run_workload.sh": post, "oracle.json": EXACT, "scenario.yaml": QUICK})
    repo.run("run", "otlp-s").expect(0)
