"""The one place where an implementation is chosen by name.

Built-ins stand in a table, and load through the same call as an installed package's entry points.
Those are scanned only for a name that is not built in, since the scan is slow.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from harness.model.errors import Refused, suggestion

BUILT_IN: dict[str, dict[str, str]] = {
    "repositories": {"sqlite": "harness.store.sqlite:SqliteRepository", "none": "harness.store.history:NoRepository"},
    "schedulers": {"pool": "harness.declarative.scheduler:PoolScheduler"},
    "runners": {"steps": "harness.declarative.runner:StepRunner"},
    "providers": {"local": "harness.declarative.provider:LocalProvider"},
    "routers": {
        "auto": "harness.routing.automatic:AutomaticRouter",
        "gateway": "harness.routing.gateway:GatewayRouter",
        "relay": "harness.routing.relay:RelayRouter",
    },
    "protocols": {
        "http": "harness.protocols.http.driver:HttpDriver",
        "grpc": "harness.protocols.grpc.driver:GrpcDriver",
        "smtp": "harness.protocols.smtp.driver:SmtpDriver",
        "exec": "harness.protocols.exec:ExecDriver",
    },
    "families": {
        "compose": "harness.families.compose:ComposeFamily",
        "otlp": "harness.families.base:Family",
        "kind": "harness.families.kind:KindFamily",
        "custom": "harness.families.base:Family",
    },
    "sinks": {
        "tcp-json": "harness.sinks.tcp:TcpJsonSink",
        "http-json": "harness.sinks.http:HttpJsonSink",
        "otlp-http": "harness.sinks.otlp:OtlpHttpSink",
        "otlp-grpc": "harness.sinks.otlp:OtlpGrpcSink",
    },
    "steps": {
        "emit": "harness.workload.steps.emit:Emit",
        "exec": "harness.workload.steps.exec:Exec",
        "test": "harness.workload.steps.test:RunTests",
        "wait": "harness.workload.steps.wait:Wait",
        "rotate": "harness.workload.steps.rotate:Rotate",
        "fault": "harness.workload.steps.fault:Inject",
        "parallel": "harness.workload.steps.parallel:Parallel",
    },
    "targets": {
        "file": "harness.workload.targets.file:FileTarget",
        "tcp": "harness.workload.targets.tcp:TcpTarget",
        "http": "harness.workload.targets.http:HttpTarget",
        "exec": "harness.workload.targets.exec:ExecTarget",
        "otlp": "harness.workload.targets.otlp:OtlpTarget",
    },
    "faults": {
        "kill": "harness.workload.faults.service:Kill",
        "restart": "harness.workload.faults.service:Restart",
        "pause": "harness.workload.faults.service:Pause",
        "disconnect": "harness.workload.faults.service:Disconnect",
        "outage": "harness.workload.faults.outage:Outage",
    },
    "parsers": {
        "nginx-access": "harness.evidence.servers:nginx_access",
        "redis-monitor": "harness.evidence.servers:redis_monitor",
        "memcached-verbose": "harness.evidence.servers:memcached_verbose",
        "json-lines": "harness.evidence.generic:json_lines",
        "cri": "harness.evidence.generic:cri",
        "docker-json": "harness.evidence.generic:docker_json",
        "regex": "harness.evidence.generic:regex",
    },
}


@cache
def installed(point: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group=f"harness.{point}")}


def unknown(point: str, name: str) -> str | None:
    """What to tell a user whose `name` is not one of `point`."""
    if name in BUILT_IN[point] or name in installed(point):
        return None
    return f"'{name}' is not one of the {point}; {suggestion(name, BUILT_IN[point] | installed(point))}"


@cache
def find(point: str, name: str) -> Any:
    if complaint := unknown(point, name):
        raise Refused.because(complaint)
    return resolve_name(BUILT_IN[point].get(name) or installed(point)[name])
