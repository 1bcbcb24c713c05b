"""Emitting and receiving, each through a whole scenario whose oracle must pass."""

import json

from bench.measure import HARNESS, once, repository, write

SINK = "sinks: [{name: capture, protocol: tcp-json, port: 9000}]"
FIELDS = "fields: {level: INFO, message: 'event {{ seq }}'}"
OTLP_JSON = """
import json, os, urllib.request
rows = [{"event_id": f"e:{n}", "body": f"event {n}"} for n in range(100_000)]
json.dump(rows, open(os.environ["E2E_RESULTS_DIR"] + "/expected_rows.json", "w"))
for start in range(0, len(rows), 1000):
    records = [
        {"body": {"stringValue": row["body"]}, "attributes": [{"key": "event_id", "value": {"stringValue": row["event_id"]}}]}
        for row in rows[start : start + 1000]
    ]
    body = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).encode()
    url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/logs"
    urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"}))
"""


def rows(directory):
    scenarios = repository(directory)

    def rate(name, count, files):
        write(scenarios / name, {"oracle.json": '{"policy": "exact_once_ordered"}'} | files)
        once([HARNESS, "run", name])
        return (
            count
            / json.loads((directory / f"tests/e2e/results/{name}/result.json").read_text())["phases"][1]["seconds"]
        )

    def steps(*emits):
        return {"workload.yaml": f"steps: [parallel: [{', '.join(f'emit: {{{emit}, {FIELDS}}}' for emit in emits)}]]"}

    by_source = {"oracle.json": '{"policy": "exact_once_ordered", "source_key": "source_id"}', "scenario.yaml": SINK}
    senders = steps(*(f"count: 20000, source_id: s{n}, to: {{tcp: 'capture:9000'}}" for n in range(50)))
    yield (
        "TCP sink, 1M rows over 50 connections, emitting included",
        f"{rate('tcp', 1e6, senders | by_source):,.0f}/s",
        "",
        "",
        "none lost, met",
    )
    all_written = {"verify.sh": 'test "$(wc -l < "$E2E_RESULTS_DIR/app.log")" = "$COUNT"'}
    to_file = steps("count: 1000000, to: {file: app.log}") | all_written | {"scenario.yaml": "env: {COUNT: 1000000}"}
    sustained = rate("file", 1e6, to_file)
    yield (
        "emit to a file, 1M events",
        f"{sustained:,.0f}/s",
        "",
        "",
        f"100,000/s, {'met' if sustained >= 1e5 else 'MISSED'}",
    )
    paced = (
        steps("count: 100000, rate: 20000, to: {file: app.log}")
        | all_written
        | {"scenario.yaml": "env: {COUNT: 100000}"}
    )
    held = rate("paced", 1e5, paced)
    yield (
        "emit at a rate of 20,000",
        f"{held:,.0f}/s",
        "",
        "",
        f"within 5%, {'met' if abs(held - 2e4) <= 1e3 else 'MISSED'}",
    )
    for protocol, port in (("grpc", 4317), ("http", 4318)):
        emit = steps(f"count: 100000, to: {{otlp: {{endpoint: 'capture:{port}', protocol: {protocol}}}}}")
        yield (
            f"OTLP over {protocol} protobuf, sending included",
            f"{rate(f'otlp-{protocol}', 1e5, emit):,.0f}/s",
            "",
            "",
            "",
        )
    as_json = {"send.py": OTLP_JSON, "run_workload.sh": '"$E2E_PYTHON" send.py'}
    yield "OTLP over http JSON, sending included", f"{rate('otlp-json', 1e5, as_json):,.0f}/s", "", "", ""
