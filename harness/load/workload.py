"""What can be known of a workload before it runs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from harness.load.documents import Document
from harness.load.layout import Layout
from harness.matching.operators import check_matchers, check_regex
from harness.model.base import Invalid
from harness.model.errors import Problem, suggestion
from harness.model.oracle import OracleConfig
from harness.model.workload import Workload, WorkloadStep

_ENV = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
# Scripts get these, so templates do too; their values are known only once the run has begun.
_SET_BY_THE_RUN = ("E2E_", "COMPOSE_", "OTEL_EXPORTER_OTLP_", "SCENARIO_DIR", "KUBECONFIG")


def check_workload(
    document: Document[Workload], layout: Layout, oracle: OracleConfig | None, env: Mapping[str, str] | None
) -> Iterator[Problem]:
    for place, step in document.value.walk():
        try:
            _check_step(step, layout, oracle)
            if env is not None and not step.parallel:
                _check_variables(step, env)
        except Invalid as fault:
            yield document.problem(str(fault), *place, step.kind, *fault.path)


def _check_variables(step: WorkloadStep, env: Mapping[str, str]) -> None:
    for name in _ENV.findall(repr(step)):
        if name not in env and not name.startswith(_SET_BY_THE_RUN):
            raise Invalid(f"the variable {name} is not set; export it, or add it to env in harness.yaml")


def _check_step(step: WorkloadStep, layout: Layout, oracle: OracleConfig | None) -> None:
    if step.emit:
        check_matchers(step.emit.expect, "expect")
        seen_by_tests = not layout.sinks and "tests" in layout.files
        if "oracle.json" not in layout.files and not layout.script("verify") and not seen_by_tests:
            raise Invalid("nothing judges these events; add oracle.json")
        if "expected_rows.json" in layout.files:
            raise Invalid("emit records what is expected, so expected_rows.json would be passed over; remove one")
        compared = (*oracle.compare_keys, *(oracle.identity_keys or ())) if oracle and oracle.compare_keys else None
        for field in step.emit.expect if compared and isinstance(step.emit.expect, dict) else ():
            if not any(key == field or key.startswith(f"{field}.") for key in compared or ()):
                raise Invalid(f"the oracle does not compare '{field}'; add it to compare_keys", "expect", field)
    if step.wait and step.wait.log:
        check_regex(step.wait.log.pattern, "log", "pattern")
    sinks = [sink.name for sink in layout.sinks]
    if step.fault and step.fault.outage and step.fault.outage not in sinks:
        raise Invalid(f"there is no sink '{step.fault.outage}'; {suggestion(step.fault.outage, sinks)}", "outage")
    for file, service in _files(step):
        if not service and (file.startswith("/") or ".." in file.split("/")):
            raise Invalid(f"'{file}' must be a path inside the results directory; or name a service")
    if (services := services_of(step)) and not layout.compose_files and layout.family != "kind":
        raise Invalid(f"'{services[0]}' must be a Compose service, and this scenario has no Compose file")


def _parts(step: WorkloadStep) -> list[Any]:
    target = step.emit.to if step.emit else None
    parts = [target, target and target.exec, step.exec, step.wait and step.wait.log, step.rotation]
    return [part for part in parts if part]


def _files(step: WorkloadStep) -> list[tuple[str, str | None]]:
    return [(part.file, part.service) for part in _parts(step) if getattr(part, "file", None)]


def services_of(step: WorkloadStep) -> list[str]:
    faulted = [step.fault.target] if step.fault and not step.fault.outage else []
    return faulted + [part.service for part in _parts(step) if part.service]
