"""What a Test refers to, and can be checked before anything is sent."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from harness.model.base import Invalid
from harness.model.errors import Problem, suggestion
from harness.model.resources import Envelope, Environment, EnvironmentSpec, Service, Step, TestSpec
from harness.model.template import is_template, templates_in
from harness.templates.filling import undefined_names
from harness.templates.language import FIXTURE_NAMES, STEP_NAMES


def check_names(written: Envelope[Any], file: Path) -> Iterator[Problem]:
    """Each template uses only the names that are known where it stands."""
    spec = written.spec
    scopes: list[tuple[Any, Collection[str]]] = []
    if isinstance(spec, TestSpec):
        known = set(STEP_NAMES)
        for step in spec.all_steps:
            scopes.append((step, set(known)))
            known.update(step.capture)
    elif isinstance(spec, EnvironmentSpec):
        scopes += [(fixture.then, FIXTURE_NAMES) for service in spec.services for fixture in service.fixtures]
    scoped = {id(template) for part, _ in scopes for template in templates_in(part)}
    scopes.append(([template for template in templates_in(written) if id(template) not in scoped], ()))
    for part, names in scopes:
        yield from undefined_names(
            part, names, file, ": no earlier step captures '{}'" if isinstance(part, Step) else ""
        )


def check_test(test: TestSpec, environment: Environment | None, *, alone: bool) -> Iterator[Invalid]:
    """`alone`: its Environment may be elsewhere."""
    services = {service.id: service for service in environment.spec.services} if environment else {}
    for index, step in enumerate(test.all_steps):
        place = ("steps", index) if test.steps else ()
        faults = [*_check_order(step), *(_check_step(step, services) if environment or not alone else ())]
        for fault in faults:
            yield Invalid(str(fault), *place, *fault.path)


def _check_order(step: Step) -> Iterator[Invalid]:
    if step.expect.calls_in_order and not step.expect.calls:
        yield Invalid("calls_in_order needs calls", "expect", "calls_in_order")


def _check_step(step: Step, services: dict[str, Service]) -> Iterator[Invalid]:
    if step.expect.no_other_calls and not services:
        yield Invalid("no_other_calls needs an Environment, or no call could be seen", "expect", "no_other_calls")
    for index, call in enumerate(step.expect.calls):
        path = ("expect", "calls", index, "service_id")
        if not services:
            yield Invalid(f"'{call.service_id}' needs an Environment; give --env, or add environment.yaml", *path)
        elif call.service_id not in services:
            yield Invalid(f"the Environment has no '{call.service_id}'; {suggestion(call.service_id, services)}", *path)
        elif (kind := services[call.service_id].kind) != call.protocol:
            yield Invalid(f"'{call.service_id}' is a {kind} service, so describe the call under '{kind}'", *path)
    if request := step.request.grpc:
        addresses = [service.address.lower() for service in services.values() if service.kind == "grpc"]
        if request.target.lower() not in addresses and not is_template(request.target):
            rule = "must be the address of a grpc service of the Environment, which gives its proto"
            yield Invalid(f"the target {rule}; {suggestion(request.target, addresses)}", "request", "grpc", "target")
