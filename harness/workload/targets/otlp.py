"""otlp: each event as a log record."""

from contextlib import AbstractAsyncContextManager
from typing import Literal

from harness.load.scenario import Scenario
from harness.model.base import Model, Text
from harness.model.workload import EmitTarget, Send
from harness.sinks.otlp_names import OWN_FIELDS
from harness.workload.run import WorkloadRun


class Collector(Model, frozen=True):
    endpoint: Text
    protocol: Literal["http", "grpc"] = "http"


class OtlpTarget(EmitTarget, frozen=True):
    otlp: Collector

    def route(self) -> tuple[str, ...]:
        return (self.otlp.endpoint,)

    def arrives_as(self, scenario: Scenario) -> dict[str, str]:
        """An OTLP sink gives `message` back as `body`, and moves some attributes, unless the oracle provides for it."""
        oracle = scenario.oracle
        named = (*oracle.actual_fields, *(oracle.compare_keys or ())) if oracle else ()
        has_otlp_sink = any(sink.protocol.startswith("otlp") for sink in scenario.layout.sinks)
        moved = {name: f"attributes.{name}" for name in OWN_FIELDS["logs"].difference(named)}
        return (moved | ({} if "message" in named else {"message": "body"})) if has_otlp_sink else {}

    def open(self, workload: WorkloadRun, notes: list[str]) -> AbstractAsyncContextManager[Send]:
        from harness.workload.targets.otlp_export import over_grpc, over_http

        return (over_grpc if self.otlp.protocol == "grpc" else over_http)(workload.context, self.otlp.endpoint)
