"""OTLP requests as rows: one for each log record, span or data point, with every field that it has."""

import math
from base64 import b64encode
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.evidence.rows import Row
from harness.matching.json import decode_object, encode
from harness.sinks.otlp_names import OWN_FIELDS

_HEX_IDS = ("traceId", "spanId", "parentSpanId")
# Nothing beneath these is an id.
_PLAIN = ("attributes", "body", "resource")
_OF_A_POINT = ("attributes", "time_unix_nano", "start_time_unix_nano", "exemplars", "flags")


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


@cache
def _reader(field: Any) -> tuple[str, Callable[[Any], Any]]:
    """Ids are in hex, and enums are numbers, as in OTLP's own JSON."""
    message = field.message_type and field.message_type.name
    if message == "KeyValue":
        return field.name, _attributes
    by_type: dict[int, Callable[[Any], Any]] = {field.TYPE_BYTES: bytes.hex, field.TYPE_DOUBLE: _number}
    one = _value if message == "AnyValue" else _fields if message else by_type.get(field.type, lambda value: value)
    return (
        field.name,
        lambda value: one(value) if isinstance(value, bytes | str) or not _is_list(value) else list(map(one, value)),
    )


def _is_list(value: Any) -> bool:
    return hasattr(value, "extend")


def _fields(message: Any, without: str = "") -> Row:
    """Those that are set."""
    readers = ((_reader(field), value) for field, value in message.ListFields())
    return {name: read(value) for (name, read), value in readers if name != without}


def _row(signal: str, own: Row) -> Row:
    """An attribute that has the name of one of a row's own fields moves to `attributes`, also if that is not set."""
    row: Row = own.pop("attributes", {})
    if taken := row.keys() & OWN_FIELDS[signal]:
        own["attributes"] = {name: row.pop(name) for name in sorted(taken)}
    return {**row, "signal": signal, **own}


def _scoped(groups: Any, scopes: str, items: str) -> Iterator[tuple[Row, Any]]:
    for group in groups:
        resource = _attributes(group.resource.attributes)
        for scoped in getattr(group, scopes):
            scope = _fields(scoped.scope) | ({"schema_url": scoped.schema_url} if scoped.schema_url else {})
            shared = {"resource": resource, "scope": scope, "schema_url": group.schema_url}
            shared = {name: value for name, value in shared.items() if value or name == "resource"}
            yield from ((shared, item) for item in getattr(scoped, items))


def _logs(request: Any) -> Iterator[Row]:
    for shared, log in _scoped(request.resource_logs, "scope_logs", "log_records"):
        yield _row("logs", _fields(log) | shared)


def _spans(request: Any) -> Iterator[Row]:
    for shared, span in _scoped(request.resource_spans, "scope_spans", "spans"):
        fields = _fields(span, "start_time_unix_nano")
        yield _row("traces", {"name": "", "time_unix_nano": span.start_time_unix_nano} | fields | shared)


def _points(request: Any) -> Iterator[Row]:
    for shared, metric in _scoped(request.resource_metrics, "scope_metrics", "metrics"):
        if kind := metric.WhichOneof("data"):
            about = _fields(metric, kind) | _fields(data := getattr(metric, kind), "data_points") | {"type": kind}
            for fields in map(_fields, data.data_points):
                own = {name: fields.pop(name) for name in _OF_A_POINT if name in fields}
                is_number = kind in ("gauge", "sum")
                value = next(iter(fields.values()), None) if is_number else {"count": 0, "sum": 0} | fields
                yield _row("metrics", about | own | {"value": value} | shared)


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
