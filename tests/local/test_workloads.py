import gzip
import json
import socket
import threading
import urllib.error
import urllib.request

import grpc
import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2_grpc import LogsServiceStub
from support import EXACT, QUICK, SINK, TRIVIAL, event, lines

import harness

# Passes a log on to the sink, less its DEBUG lines, and with its levels in lower case.
FILTER = """
cd "$E2E_LOG_DIR"; : > app.log
tail -n +1 -s 0.02 -F app.log | grep --line-buffered -v DEBUG | sed -u s/INFO/info/ > "/dev/tcp/${E2E_SINK_CAPTURE/://}" &
"""


def workload(repo, steps, settings=SINK, **files):
    given = {
        "scenario.yaml": settings + QUICK,
        "oracle.json": EXACT,
        "workload.yaml": "steps:\n" + "".join(f"- {s}\n" for s in steps),
    }
    repo.scenario("s", given | {name.replace("_", "."): content for name, content in files.items()})
    return repo.run("run", "s", env={"WHO": "me"})


def test_events_are_numbered_for_each_source_and_templates_keep_types(repo):
    fields = "{n: '{{ seq }}', deep: [{who: '{{ env.WHO }} {{ seq * 2 }}'}], plain: 1}"
    emits = [f"emit: {{source_id: {source}, fields: {fields}, to: {{tcp: 'capture:9000'}}}}" for source in "aba"]
    workload(repo, emits, oracle_json='{"policy": "exact_once_unordered"}').expect(0)
    expected = json.loads((repo.results("s") / "expected_rows.json").read_text())
    assert expected == [
        event(n, source, n=n, deep=[{"who": f"me {n * 2}"}], plain=1) for source, n in (("a", 1), ("b", 1), ("a", 2))
    ]


@pytest.mark.parametrize(
    ("debug", "info", "code", "phrase"),
    [
        ("false", "{level: info}", 0, "source's log agrees"),
        ("true", "{level: info}", 1, "seq 1-2 of source app were lost"),
        ("false", "true", 1, 'level: expected "INFO", got "info"'),
    ],
)
def test_filters_and_transforms(repo, debug, info, code, phrase):
    steps = [
        f"emit: {{count: 2, fields: {{level: {level}}}, expect: {expect}, to: {{file: logs/app.log}}}}"
        for level, expect in (("DEBUG", debug), ("INFO", info))
    ]
    workload(repo, steps, SINK + "source: {parser: json-lines, file: logs/app.log}\n", up_sh=FILTER).expect(
        code, phrase
    )
    repo.run("oracle", repo.results("s")).expect(code, phrase)


@pytest.mark.parametrize("mode", ["rename", "copytruncate"])
def test_source_evidence_survives_a_rotation(repo, mode):
    emit = "emit: {count: 50, expect: false, to: {file: logs/app.log}}"
    steps = [
        emit,
        f"{{rotate: logs/app.log, mode: {mode}}}",
        emit,
        emit,
        r"wait: {log: {file: logs/app.log, pattern: 's:150\b'}}",
    ]
    settings = SINK + "source: {parser: json-lines, file: logs/app.log}\n"
    workload(repo, steps, settings, oracle_json='{"policy": "exact_once_ordered", "allow_empty": true}').expect(0)
    assert len(json.loads((repo.results("s") / "source_rows.json").read_text())) == 150
    assert [(repo.results("s") / "logs" / name).read_text().count("\n") for name in ("app.log.1", "app.log")] == [
        50,
        100,
    ]


@pytest.mark.parametrize(
    ("step", "code", "phrase"),
    [
        ("wait: {rows: 2, timeout: 100ms}", 1, "waited for 2 rows, and 1 arrived"),
        ("wait: {log: {file: a, pattern: b}, timeout: 100ms}", 3, "no line of a matched 'b'"),
        ("wait: {http: 'http://127.0.0.1:1', timeout: 100ms}", 3, "did not answer within 100ms"),
        ("rotate: logs/none", 3, "the rotation hit nothing"),
        ("fault: {outage: captur, for: 1s}", 2, "did you mean 'capture'"),
        ("fault: {kill: web}", 2, "has no Compose file"),
        ("emit: {to: {file: ../out}}", 2, "inside the results directory"),
        ("emit: {to: {file: a, line: '{{ nme }}'}}", 2, "'nme' in '{{ nme }}' is undefined"),
        ("emit: {to: {file: a, line: '{{ seq.__class__ }}'}}", 3, "unsafe"),
    ],
)
def test_a_step_that_achieves_nothing_is_never_green(repo, step, code, phrase):
    workload(repo, ["emit: {to: {tcp: 'capture:9000'}}", step]).expect(code, phrase)


def test_a_test_step_counts(repo, app):
    test = {
        "kind": "Test",
        "spec": {"request": {"http": {"method": "GET", "url": app.url}}, "expect": {"http": {"status": 500}}},
    }
    workload(repo, ["emit: {to: {tcp: 'capture:9000'}}", "test: check.json"], check_json=test).expect(
        1, "check: status"
    )


@pytest.mark.parametrize(
    ("settings", "to"),
    [
        ("family: otlp\n", "otlp: {endpoint: 'capture:4317', protocol: grpc}"),
        ("family: otlp\n", "otlp: {endpoint: '{{ env.OTEL_EXPORTER_OTLP_ENDPOINT }}'}"),
    ],
)
def test_otlp_is_sent_again_after_an_outage(repo, settings, to):
    emit = f"emit: {{count: 50, rate: 500, fields: {{message: hi, deep: {{a: [1, true]}}}}, to: {{{to}}}}}"
    workload(repo, [f"parallel: [{{fault: {{outage: capture, for: 300ms}}}}, {{{emit}}}]"], settings).expect(
        0, "50 events"
    )
    assert repo.result("s")["phases"][1]["seconds"] >= 0.3


def test_a_loss_is_placed_in_its_fault(repo):
    emit = "emit: {count: 20, rate: 200, to: {http: {method: POST, url: 'http://capture:80/'}}}"
    steps = [emit, f"parallel: [{{fault: {{outage: capture, for: 1s}}}}, {{{emit}}}]", emit]
    ran = workload(repo, steps, "sinks: [{name: capture, protocol: http-json, port: 80}]\n")
    ran.expect(
        1,
        "seq 21-40 of source app never arrived; emitted while capture was down",
        "20 emitted requests got the status 503",
    )


@pytest.mark.parametrize("name", ["otlp-logs", "otlp-traces", "local-quotes"])
def test_our_scenarios_that_need_no_docker(repo, name, monkeypatch):
    repo.copy(name)
    assert harness.run_scenario(name, repo_root=repo.root).passed


def post(address, path, body, **headers):
    request = urllib.request.Request(
        f"http://{address}{path}", body, {k.replace("_", "-"): v for k, v in headers.items()}
    )
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.headers.get_content_type(), response.read()
    except urllib.error.HTTPError as error:
        return error.status, error.headers.get_content_type(), error.read()


def test_the_json_sinks(repo):
    sinks = "sinks: [{name: web, protocol: http-json, port: 80}, {name: raw, protocol: tcp-json, port: 1}]\n"
    repo.scenario("s", TRIVIAL | {"scenario.yaml": sinks})
    with harness.start_scenario("s", repo_root=repo.root) as running:
        web, raw = running.address("web", 80), running.address("raw", 1)
        for body in (
            json.dumps(event(1), indent=2).encode(),
            json.dumps([event(2), event(3)]).encode(),
            lines([event(4), event(5)]),
        ):
            assert post(web, "/", gzip.compress(body), Content_Encoding="gzip")[0] == 200
        assert running.rows(at_least=5) == [event(seq) for seq in range(1, 6)]
        assert post(web, "/", gzip.compress(b" " * (70 << 20), 1), Content_Encoding="gzip")[0] == 413

        def send(source):
            with socket.create_connection(raw) as connection:
                connection.sendall(lines(event(seq, str(source)) for seq in range(400)))

        for source in range(50):
            threading.Thread(target=send, args=[source]).start()
        assert len({(row["source_id"], row["seq"]) for row in running.rows(at_least=20_005)}) == 20_005


def test_otlp_arrives_intact_on_all_three_transports(repo):
    nested = {
        "kvlistValue": {
            "values": [
                {"key": "list", "value": {"arrayValue": {"values": [{"boolValue": True}, {"doubleValue": 1.5}]}}}
            ]
        }
    }
    attributes = [{"key": "big", "value": {"intValue": "9223372036854775807"}}, {"key": "nested", "value": nested}]
    record = {"timeUnixNano": "1799000000000000001", "body": {"stringValue": "é"}, "attributes": attributes}
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}

    def request(**ids):
        return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [record | ids]}]}]}

    trace, span = "5B8EFFF798038103D269B633813FC60C", "eee19b7ec3c1b174"
    message = json_format.ParseDict(request(), ExportLogsServiceRequest())
    message.resource_logs[0].scope_logs[0].log_records[0].trace_id = bytes.fromhex(trace)
    message.resource_logs[0].scope_logs[0].log_records[0].span_id = bytes.fromhex(span)
    metrics = {
        "resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "m", "sum": {"dataPoints": [{"asInt": 7}]}}]}]}]
    }
    repo.scenario("otlp-s", TRIVIAL | {"scenario.yaml": QUICK})
    with harness.start_scenario("otlp-s", repo_root=repo.root) as running:
        web, as_json, as_protobuf = running.address("capture", 4318), "application/json", "application/x-protobuf"
        assert post(
            web, "/v1/logs", json.dumps(request(traceId=trace, spanId=span)).encode(), Content_Type=as_json
        ) == (200, as_json, b"{}")
        packed = gzip.compress(message.SerializeToString())
        assert post(web, "/v1/logs", packed, Content_Type=as_protobuf, Content_Encoding="gzip") == (
            200,
            as_protobuf,
            b"",
        )
        with grpc.insecure_channel(str(running.address("capture", 4317))) as channel:
            LogsServiceStub(channel).Export(message, compression=grpc.Compression.Gzip)
        assert post(web, "/v1/metrics", json.dumps(metrics).encode(), Content_Type=as_json)[0] == 200
        assert post(web, "/v1/logs", b"\xff\xff", Content_Type=as_protobuf)[:2] == (400, as_protobuf)
        *logs, point = running.rows(at_least=4)
    row = {
        "big": 2**63 - 1,
        "nested": {"list": [True, 1.5]},
        "signal": "logs",
        "body": "é",
        "resource": {"service.name": "shop"},
    }
    assert logs == [row | {"trace_id": trace.lower(), "span_id": span, "time_unix_nano": 1799000000000000001}] * 3
    assert (point["signal"], point["name"], point["value"]) == ("metrics", "m", 7)
