"""otlp: each event as a log record."""

from contextlib import AbstractAsyncContextManager
from typing import Literal

from harness.load.scenario import Scenario
from harness.model.base import Model, Text
from harness.model.workload import EmitTarget, Send
from harness.workload.run import WorkloadRun


class Collector(Model, frozen=True):
    endpoint: Text
    protocol: Literal["http", "grpc"] = "http"


class OtlpTarget(EmitTarget, frozen=True):
    otlp: Collector

    def route(self) -> tuple[str, ...]:
        return (self.otlp.endpoint,)

    def arrives_as(self, scenario: Scenario) -> dict[str, str]:
        """An OTLP sink gives `message` back as `body`, unless the oracle already provides for that."""
        oracle = scenario.oracle
        names_message = oracle and "message" in (*oracle.actual_fields, *(oracle.compare_keys or ()))
        has_otlp_sink = any(sink.protocol.startswith("otlp") for sink in scenario.layout.sinks)
        return {"message": "body"} if has_otlp_sink and not names_message else {}

    def open(self, workload: WorkloadRun, notes: list[str]) -> AbstractAsyncContextManager[Send]:
        from harness.workload.targets.otlp_export import over_grpc, over_http

        return (over_grpc if self.otlp.protocol == "grpc" else over_http)(workload.context, self.otlp.endpoint)
