"""The fields that an OTLP row has beside its attributes."""

_SHARED = ("signal", "attributes", "resource", "scope", "schema_url", "time_unix_nano", "flags")
_OF_LOGS = "body severity_text severity_number event_name trace_id span_id observed_time_unix_nano"
_OF_SPANS = "name kind status trace_id span_id parent_span_id trace_state end_time_unix_nano events links"
_DROPPED = "dropped_attributes_count dropped_events_count dropped_links_count"
_OF_POINTS = (
    "name type unit description metadata value aggregation_temporality is_monotonic start_time_unix_nano exemplars"
)

OWN_FIELDS = {
    "logs": frozenset((*_SHARED, *_OF_LOGS.split(), *_DROPPED.split())),
    "traces": frozenset((*_SHARED, *_OF_SPANS.split(), *_DROPPED.split())),
    "metrics": frozenset((*_SHARED, *_OF_POINTS.split())),
}
