"""Systems that are wrong in ways that once passed, each beside a right one that must still pass."""

import socket
import sys
import threading
from pathlib import Path

import pytest
from http_tests import OK, Bench, call, fixture, step
from support import EXACT, SINK, write

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
UTF16 = {"Content-Type": "application/json; charset=utf-16"}


@pytest.fixture
def bench(app):
    made = Bench(app)
    made.environment(fixture({"$regex": "^/"}, method={"$any": True}))
    return made


def sending(app, bench, *requests):
    """A step's URL, at which the application makes these requests on one connection."""
    script = f"""
        import http.client
        connection = http.client.HTTPConnection({bench.address!r}, timeout=3)
        for request in {requests!r}:
            connection.request(*request)
            connection.getresponse().read()
    """
    app.state["command"] = f"{sys.executable} {write('.', {'client.py': script}).resolve()}/client.py"
    return f"{app.url}/run"


@pytest.mark.parametrize("real", [False, True], ids=["a mock", "a proxy"])
@pytest.mark.parametrize("protocol", ["TLS/1.2", "h2c", "websocket"])
def test_calls_after_an_upgrade_that_was_declined_are_seen(bench, app, real, protocol):
    if real:
        bench.environment(http_target=app.url)
    offer = {"Connection": "Upgrade", "Upgrade": protocol}
    url = sending(app, bench, ("GET", "/price", None, offer), ("POST", "/pay", '{"n": 0}'))
    result = bench.run(step(url, calls=[call("/pay", "POST", count=0)]))
    assert result.status == "failed", result.reason


@pytest.mark.parametrize("real", [False, True], ids=["a mock", "a proxy"])
@pytest.mark.parametrize("protocol", ["TLS/1.2", "h2c"])
def test_the_body_of_a_call_that_offers_an_upgrade_is_seen(bench, app, real, protocol):
    if real:
        bench.environment(http_target=app.url)
    url = sending(app, bench, ("POST", "/pay", '{"n": 0}', {"Connection": "Upgrade", "Upgrade": protocol}))
    result = bench.run(step(url, calls=[call("/pay", "POST", count=0, body_contains={"n": 0})]))
    assert result.status == "failed", result.reason


def test_a_proxy_passes_on_an_upgrade_that_is_accepted(bench, app):
    def echo(server):
        with server.accept()[0] as connection:
            connection.recv(9999)
            connection.sendall(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
            connection.sendall(connection.recv(99))

    client = f"""
        import socket
        connection = socket.create_connection({bench.address!r}.split(":"), 3)
        connection.sendall(b"GET /ws HTTP/1.1\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n")
        connection.recv(999)
        connection.sendall(b"\\x81frame")
        open("{Path("echoed").resolve()}", "wb").write(connection.recv(99))
    """
    app.state["command"] = f"{sys.executable} {write('.', {'client.py': client}).resolve()}/client.py"
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=echo, args=[server], daemon=True).start()
        bench.environment(http_target=f"http://127.0.0.1:{server.getsockname()[1]}")
        result = bench.run(step(f"{app.url}/run", calls=[call("/ws")], no_other_calls=True))
    assert (result.status, Path("echoed").read_bytes()) == ("passed", b"\x81frame")


SENT_AND_FORBIDDEN = {
    "a bound on a query that is no number": ({"query": {"n": "1,000"}}, {"query": {"n": {"$gt": 5}}}, "error"),
    "a bound on a field that is no number": ({"form": {"n": "9 EUR"}}, {"form": {"n": {"$gt": 5}}}, "error"),
    "a bound in a list of values": ({"query": {"n": "1,000"}}, {"query": {"n": [{"$gt": 5}]}}, "error"),
    "a query within its bound": ({"query": {"n": "3"}}, {"query": {"n": {"$gt": 5}}}, "passed"),
    "no such query": ({}, {"query": {"n": {"$gt": 5}}}, "passed"),
    "numbers as text in any order": ({"body": ["2", "1"]}, {"body": {"$unordered": [1, 2]}}, "error"),
    "other numbers in any order": ({"body": [3, 1]}, {"body": {"$unordered": [1, 2]}}, "passed"),
}


@pytest.mark.parametrize("name", SENT_AND_FORBIDDEN)
def test_a_count_of_zero_whose_pattern_cannot_read_the_call(bench, name):
    sent, pattern, status = SENT_AND_FORBIDDEN[name]
    result = bench.run(step(f"{bench.url}/pay", OK, "POST", sent, calls=[call("/pay", "POST", count=0, **pattern)]))
    assert result.status == status, result.reason


@pytest.mark.parametrize(
    ("forbidden", "called", "status"),
    [
        ("/charges/{charge-id}", "/charges/7", "failed"),
        ("/charges/{charge.id}/refund", "/charges/7/refund", "failed"),
        ("/charges/:id", "/charges/7", "error"),
        ("/charges/<int:id>", "/charges/7", "error"),
        ("/charges/{id:[0-9]+}", "/charges/7", "error"),
        ("/charges/*", "/charges/7/refund", "error"),
        ("/charges/*", "/prices/7", "passed"),
        ("/charges/*", "/charges/*", "failed"),
        ("/charges:cancel", "/charges:create", "passed"),
    ],
)
def test_a_forbidden_path_with_a_placeholder(bench, forbidden, called, status):
    result = bench.run(step(bench.url + called, calls=[call(forbidden, count=0)]))
    assert result.status == status, result.reason


def test_a_fixture_knows_a_name_with_a_hyphen(bench):
    bench.environment(fixture("/charges/{charge-id}", {"status": 200, "text": "{{ request.params['charge-id'] }}"}))
    assert bench.run(step(f"{bench.url}/charges/7", {"status": 200, "text": "7"})).status == "passed"


@pytest.mark.parametrize(
    ("headers", "body", "text", "status"),
    [
        ({"Content-Encoding": "compress"}, b"\x1f\x9d\x90", {"$not": {"$contains": "José"}}, "failed"),
        ({"Content-Encoding": "gzip"}, b"\x1f\x8b\x08", {"$regex": "^(?!.*José)"}, "failed"),
        ({}, "José".encode("latin-1"), {"$not": {"$contains": "José"}}, "failed"),
        ({}, "Hi José".encode("latin-1"), {"$contains": "Hi", "$not": {"$contains": "José"}}, "failed"),
        ({}, b"%PDF \xff", {"$contains": "%PDF"}, "passed"),
        ({}, b"Maria", {"$not": {"$contains": "José"}}, "passed"),
    ],
    ids=[
        "an unknown encoding",
        "broken gzip",
        "an undeclared character set",
        "beside another matcher",
        "a part of a binary body",
        "plain",
    ],
)
def test_text_that_could_not_be_read_does_not_show_that_something_is_absent(bench, app, headers, body, text, status):
    app.state |= {"/page": body, "headers": headers}
    result = bench.run(step(f"{app.url}/page", {"status": 200, "text": text}))
    assert result.status == status, result.reason


def test_a_late_call_is_named_in_the_character_set_that_it_declares(bench, app):
    sender = f"""
        import json, time, urllib.request
        time.sleep(0.2)
        body = json.dumps(dict(to=urllib.request.urlopen("{app.url}/kept").read().decode())).encode("utf-16")
        urllib.request.urlopen(urllib.request.Request("{bench.url}/send", body, {UTF16!r}))
    """
    app.state["command"] = f"{sys.executable} {write('.', {'late.py': sender}).resolve()}/late.py"
    never = call("/send", "POST", count=0, body_contains={"to": "{{ unique }}"})
    result = bench.run(
        step(f"{app.url}/keep", OK, "POST", {"text": "{{ unique }}"}, calls=[never]), step(f"{app.url}/run")
    )
    assert [test.status for test in result.tests] == ["failed", "passed"]


def test_credentials_in_the_form_of_a_call_are_masked(bench, app):
    url = sending(app, bench, ("POST", "/token", "grant_type=client_credentials&client_secret=hunter%2B2222", FORM))
    bench.run(step(url, no_other_calls=True), results_dir="results")
    stored = "".join(file.read_text() for file in Path("results").rglob("*") if file.is_file())
    assert "grant_type" in stored and "hunter" not in stored


FORWARDER = """
import os, pathlib, signal, socket, sys, time
host, port = os.environ["E2E_SINK_CAPTURE"].split(":")
send, sent, idle = socket.create_connection((host, int(port))).sendall, [], 0
log = pathlib.Path(os.environ["E2E_RESULTS_DIR"], "app.log")
def changed(line): return line
def when_idle(): pass
def at_stop(): pass
%s
signal.signal(signal.SIGTERM, lambda *_: (at_stop(), sys.exit()))
pathlib.Path("ready").touch()
while True:
    new = log.read_bytes().splitlines(keepends=True)[len(sent):] if log.exists() else []
    sent, idle = sent + new, 0 if new else idle + 1
    send(b"".join(map(changed, new)))
    if sent and idle == 10: when_idle()
    time.sleep(0.02)
"""


def forwarding(repo, habit, oracle=EXACT, more_steps=""):
    files = {
        "scenario.yaml": SINK,
        "oracle.json": oracle,
        "workload.yaml": "steps: [{emit: {count: 3, to: {file: app.log}}}, " + more_steps + "]",
        "forward.py": FORWARDER % habit,
        "up.sh": "python3 forward.py & until [ -e ready ]; do sleep 0.02; done",
    }
    repo.scenario("s", files)


@pytest.mark.parametrize("moment", ["at_stop", "when_idle"])
def test_a_marker_does_not_hide_a_forwarder_that_repeats_its_last_line(repo, moment):
    forwarding(repo, f"def {moment}(): send(sent[-1])")
    repo.run("run", "s").expect(1, "the marker", "had 1 duplicate")
    repo.run("oracle", repo.results("s")).expect(1, "the marker", "had 1 duplicate")


def test_a_marker_may_come_twice_where_events_may(repo):
    forwarding(repo, "def at_stop(): send(sent[-1])", {"policy": "at_least_once_bounded_duplicates"})
    repo.run("run", "s").expect(0)


def test_a_forbidden_event_counts_without_its_selector_field(repo):
    habit = """def changed(line): return line.replace(b'"scenario":"s",', b"") if b"debug" in line else line"""
    oracle = {"policy": "exact_once_ordered", "selector": {"field": "scenario", "value": "s"}}
    forwarding(repo, habit, oracle, "{emit: {expect: false, fields: {debug: true}, to: {file: app.log}}}")
    repo.run("run", "s").expect(1, "nobody expected")


STREAMER = """
import os, pathlib, queue, signal, time, grpc
said, folder = queue.SimpleQueue(), pathlib.Path(os.environ["E2E_RESULTS_DIR"])
def say(text): said.put(bytes([10, len(text)]) + text)
def at_stop(*_): say(b"%s"); time.sleep(0.2); os._exit(0)
signal.signal(signal.SIGTERM, at_stop)
talk = grpc.insecure_channel(os.environ["E2E_SERVICE_DEP"]).stream_stream("/p.S/Talk")
def run():
    stream = talk(iter(said.get, None))
    while True:
        say(b"hello")
        time.sleep(0.05)
        pathlib.Path("ready").touch()
        if (order := folder / "order").exists():
            order.unlink()
            say(b"%s")
while not (%s or (folder / "order").exists()): pathlib.Path("ready").touch(); time.sleep(0.02)
run()
"""


@pytest.mark.parametrize(
    ("at_stop", "in_test", "opens_at_start", "code"),
    [("bye", "refund", True, 1), ("refund", "charge", False, 1), ("bye", "charge", True, 0)],
    ids=["opened before the Test", "the message comes in the stop", "never sent"],
)
def test_a_forbidden_message_on_a_stream_that_stays_open(repo, app, at_stop, in_test, opens_at_start, code):
    proto = 'syntax = "proto3"; package p; message M { string text = 1; } service S { rpc Talk(stream M) returns (stream M); }'
    service = {"id": "dep", "kind": "grpc", "mode": "mocked", "address": "dep:9000"}
    service["proto"] = {"external": {"service": "p.S", "file": "p.proto"}}
    service["fixtures"] = [{"when": {"grpc": {"method": "Talk"}}, "then": {"grpc": {}}}]
    never = {"service": "p.S", "method": "Talk", "message_contains": {"text": "refund"}}
    app.state["command"] = f"touch '{repo.results('s')}/order'"
    spec = step(f"{app.url}/run", calls=[{"service_id": "dep", "count": 0, "grpc": never}])
    files = {
        "p.proto": proto,
        "environment.yaml": {"kind": "Environment", "spec": {"services": [service]}},
        "tests/t.json": {"kind": "Test", "spec": spec},
        "streamer.py": STREAMER % (at_stop, in_test, opens_at_start),
        "up.sh": '"$E2E_PYTHON" streamer.py & until [ -e ready ]; do sleep 0.02; done',
    }
    repo.scenario("s", files)
    repo.run("run", "s").expect(code, "expected 0 calls" if code else "1 test passed")
