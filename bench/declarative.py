"""Tests against Tavern, mocks against bare handlers, and the proxy against mitmproxy. All of it on loopback."""

import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from statistics import median

from bench.measure import (
    BASELINES,
    HARNESS,
    PYTHON,
    ROOT,
    faster,
    free_port,
    once,
    side_by_side,
    slower,
    verdict,
    write,
)

OURS = """kind: Test
spec:
  request:
    http: {method: GET, url: "%s/items/%d"}
  expect:
    http: {status: 200, body: {id: 1}}
"""
TAVERNS = """test_name: item
stages:
  - name: get
    request: {method: GET, url: "%s/items/%d"}
    response: {status_code: 200, json: {id: 1}}
"""
LOGIN = """kind: Steps
spec:
  steps:
    - request: {http: {method: POST, url: "%s/login", body: {user: "{{ user }}"}}}
      expect: {http: {status: 200}}
      capture: {token: $.id}
"""
OUR_TABLE = """kind: Test
spec:
  cases: [{qty: 1}, {qty: 2}, {qty: 3}, {qty: 4}]
  steps:
    - {use: _steps/login.yaml, with: {user: "u{{ unique }}"}}
    - request: {http: {method: POST, url: "%s/orders/%d", headers: {X-Account: "{{ token }}"}, body: {qty: "{{ qty }}"}}}
      expect: {http: {status: 200, body: {id: 1}}}
"""
TAVERNS_TABLE = """test_name: order
marks:
  - parametrize: {key: qty, vals: [1, 2, 3, 4]}
stages:
  - name: login
    request: {method: POST, url: "%s/login", json: {user: u}}
    response: {status_code: 200, save: {json: {token: id}}}
  - name: order
    request: {method: POST, url: "%s/orders/%d", headers: {X-Account: "{token}"}, json: {qty: "{qty}"}}
    response: {status_code: 200, json: {id: 1}}
"""


@contextmanager
def listening(port, *command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        try:
            for _ in range(400):
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def bare(kind):
    return listening(port := free_port(), PYTHON, BASELINES / f"bare_{kind}.py", port)


def boundary(directory, **service):
    port = free_port()
    services = [{"id": "a", "address": f"127.0.0.1:{port}", **service}]
    write(directory, {"env.json": json.dumps({"kind": "Environment", "spec": {"services": services}})})
    return listening(port, HARNESS, "serve", "env.json")


def http_rate(url):
    said = subprocess.run(["wrk", "-t1", "-c32", "-d3s", f"{url}/items/999"], capture_output=True, text=True).stdout
    assert "Non-2xx" not in said, said
    return float(re.search(r"Requests/sec: +([\d.]+)", said)[1])


def grpc_rate(url):
    headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
    command = ["h2load", "-n20000", "-c4", "-m8", "-d", "message", *headers, f"{url}/bench.Echo/Say"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert "(180000) data" in said, said
    return float(re.search(r"([\d.]+) req/s", said)[1])


def rates(work, rate, ours, theirs, baseline, target):
    with ours as our_url, theirs as their_url:
        mine, other = map(median, zip(*[(rate(our_url), rate(their_url)) for _ in range(3)], strict=True))
    return (
        work,
        f"{mine:,.0f}/s",
        f"{baseline}: {other:,.0f}/s",
        f"{mine / other:.2f}x the rate",
        verdict(target, mine / other >= target),
    )


def rows(directory):
    with bare("http") as url:
        for count in (1, 1000, 10_000):
            write(directory, {f"ours-{count}/item-{n}.yaml": OURS % (url, n) for n in range(count)})
        for count in (1, 1000):
            write(directory, {f"tavern-{count}/test_{n}.tavern.yaml": TAVERNS % (url, n) for n in range(count)})
        tavern = [ROOT / ".tools/tavern/bin/pytest", "-q"]
        api = [PYTHON, "-c", "import harness; assert harness.run_tests(['ours-1000']).passed"]
        ours, by_api, theirs = side_by_side([HARNESS, "test", "ours-1000"], api, [*tavern, "tavern-1000"], rounds=3)
        yield faster("1,000 one-file HTTP tests, history on", ours, theirs, "Tavern", 10)
        yield faster("the same, from Python", by_api, theirs, "Tavern")
        write(directory, {"tables/_steps/login.yaml": LOGIN % url})
        write(directory, {f"tables/order-{n}.yaml": OUR_TABLE % (url, n) for n in range(250)})
        write(directory, {f"their-tables/test_{n}.tavern.yaml": TAVERNS_TABLE % (url, url, n) for n in range(250)})
        write(
            directory, {"test_tables.py": "import harness\ndef test_all(): assert harness.run_tests(['tables']).passed"}
        )
        by_python = [PYTHON, "-c", "import harness; assert harness.run_tests(['tables']).passed"]
        by_pytest = [PYTHON, "-m", "pytest", "-q", "test_tables.py"]
        *tables, taverns = side_by_side(
            [HARNESS, "test", "tables"], by_python, by_pytest, [*tavern, "their-tables"], rounds=3
        )
        yield faster("1,000 Tests with login steps, captures and cases", tables[0], taverns, "Tavern", 8)
        yield faster("the same, from Python", tables[1], taverns, "Tavern")
        yield faster("the same, from pytest", tables[2], taverns, "Tavern")
        yield faster("1 test, cold", *side_by_side([HARNESS, "test", "ours-1"], [*tavern, "tavern-1"]), "Tavern")
        yield slower("10,000 tests", once([HARNESS, "test", "ours-10000"]), ours, "1,000")
        port = free_port()
        mitmproxy = listening(
            port,
            ROOT / ".tools/mitmproxy/bin/mitmdump",
            "-q",
            "--set",
            f"confdir={directory}",
            "--mode",
            f"reverse:{url}@127.0.0.1:{port}",
        )
        yield rates(
            "Recording proxy",
            http_rate,
            boundary(directory, kind="http", mode="real", http_target=url),
            mitmproxy,
            "mitmproxy",
            6,
        )
    fixtures = [
        {
            "when": {"http": {"method": "GET", "path": f"/items/{n}"}},
            "then": {"http": {"status": 200, "body": {"id": 1}}},
        }
        for n in range(1000)
    ]
    mock = boundary(directory, kind="http", mode="mocked", fixtures=fixtures)
    yield rates("HTTP mock, 1,000 fixtures, journal on", http_rate, mock, bare("http"), "bare aiohttp", 0.8)
    shape = {"fields": [{"name": "text", "type": "string"}]}
    proto = {
        "internal": {
            "package": "bench",
            "service": "Echo",
            "methods": [{"name": "Say", "request": shape, "response": shape}],
        }
    }
    fixtures = [{"when": {"grpc": {"method": "Say"}}, "then": {"grpc": {"message": {"text": "ok"}}}}]
    (directory / "message").write_bytes(b"\0\0\0\0\4\x0a\x02hi")
    mock = boundary(directory, kind="grpc", mode="mocked", proto=proto, fixtures=fixtures)
    yield rates("gRPC mock, journal on", grpc_rate, mock, bare("grpc"), "bare grpc.aio", 0.7)
