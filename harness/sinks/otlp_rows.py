"""OTLP requests as rows: one for each log record, span or data point."""

import math
from base64 import b64encode
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.evidence.rows import Row
from harness.matching.json import decode_object, encode

_HEX_IDS = ("traceId", "spanId", "parentSpanId")
# Nothing beneath these is an id.
_PLAIN = ("attributes", "body", "resource")


def _number(value: float) -> float | str:
    return value if math.isfinite(value) else {"inf": "Infinity", "-inf": "-Infinity"}.get(str(value), "NaN")


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "string_value":
        return value.string_value
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "bytes_value":
        return b64encode(value.bytes_value).decode()
    if kind == "double_value":
        return _number(value.double_value)
    return getattr(value, kind) if kind else None


def _attributes(pairs: Any) -> Row:
    return {pair.key: _value(pair.value) for pair in pairs}


def _row(item: Any, resource: Row, own: Row) -> Row:
    """An attribute that has the name of one of the row's own fields moves to `attributes`."""
    row = _attributes(item.attributes)
    own = {name: value for name, value in own.items() if value is not None}
    own["resource"] = resource
    if not row.keys().isdisjoint(own):
        own["attributes"] = {name: row[name] for name in (*own, "attributes") if name in row}
    return row | own


def _ids(item: Any) -> Row:
    return {"trace_id": item.trace_id.hex() or None, "span_id": item.span_id.hex() or None}


def _logs(request: Any) -> Iterator[Row]:
    for group in request.resource_logs:
        resource = _attributes(group.resource.attributes)
        for log in (log for scope in group.scope_logs for log in scope.log_records):
            own = {"signal": "logs", "body": _value(log.body), "severity_text": log.severity_text or None, **_ids(log)}
            yield _row(log, resource, own | {"time_unix_nano": log.time_unix_nano or log.observed_time_unix_nano})


def _spans(request: Any) -> Iterator[Row]:
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            own = {
                "signal": "traces",
                "name": span.name,
                **_ids(span),
                "parent_span_id": span.parent_span_id.hex() or None,
            }
            times = {"time_unix_nano": span.start_time_unix_nano, "end_time_unix_nano": span.end_time_unix_nano}
            yield _row(span, resource, own | times)


def _point_value(point: Any) -> Any:
    if "as_int" in point.DESCRIPTOR.fields_by_name:
        return point.as_int if point.HasField("as_int") else _number(point.as_double)
    value = {"count": point.count, "sum": _number(point.sum)}
    if "bucket_counts" in point.DESCRIPTOR.fields_by_name:
        value |= {
            "bucket_counts": list(point.bucket_counts),
            "explicit_bounds": list(map(_number, point.explicit_bounds)),
        }
    return value


def _points(request: Any) -> Iterator[Row]:
    for group in request.resource_metrics:
        resource = _attributes(group.resource.attributes)
        for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
            for point in getattr(metric, kind).data_points if (kind := metric.WhichOneof("data")) else ():
                own = {"signal": "metrics", "name": metric.name, "value": _point_value(point)}
                yield _row(point, resource, own | {"time_unix_nano": point.time_unix_nano})


def _hex_to_base64(value: Any) -> None:
    """OTLP's JSON writes ids in hex, which protobuf's parser would misread as base64."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if key in _HEX_IDS and isinstance(item, str):
            value[key] = b64encode(bytes.fromhex(item)).decode()
        elif isinstance(item, dict | list) and key not in _PLAIN:
            _hex_to_base64(item)


class Signal(NamedTuple):
    path: str
    method: str
    request: Any
    rows: Callable[[Any], Iterator[Row]]

    def lines(self, body: bytes, *, is_json: bool = False) -> list[bytes]:
        if not is_json:
            return list(map(encode, self.rows(self.request.FromString(body))))
        document = decode_object(body or b"{}")
        _hex_to_base64(document)
        return list(map(encode, self.rows(json_format.ParseDict(document, self.request(), ignore_unknown_fields=True))))


_COLLECTOR = "/opentelemetry.proto.collector"
LOGS = Signal("/v1/logs", f"{_COLLECTOR}.logs.v1.LogsService/Export", ExportLogsServiceRequest, _logs)
SIGNALS = (
    LOGS,
    Signal("/v1/traces", f"{_COLLECTOR}.trace.v1.TraceService/Export", ExportTraceServiceRequest, _spans),
    Signal("/v1/metrics", f"{_COLLECTOR}.metrics.v1.MetricsService/Export", ExportMetricsServiceRequest, _points),
)
