"""What a Test refers to, and can be checked before anything is sent."""

import re
from collections.abc import Iterator

from harness.matching.json import encode
from harness.model.base import Invalid
from harness.model.errors import suggestion
from harness.model.resources import Environment, Service, Step, TestSpec

CAPTURED_NAME = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")


def check_test(test: TestSpec, environment: Environment | None) -> Iterator[Invalid]:
    services = {service.id: service for service in environment.spec.services} if environment else {}
    captured: set[str] = set()
    for index, step in enumerate(test.all_steps):
        place = ("steps", index) if test.steps else ()
        for fault in _check_step(step, services):
            yield Invalid(str(fault), *place, *fault.path)
        # Only steps can capture. In a plain Test, {{ name }} is the user's own text.
        for side in ("request", "expect") if test.steps else ():
            for name in sorted(set(CAPTURED_NAME.findall(encode(getattr(step, side)).decode())) - captured):
                yield Invalid(f"no earlier step captures '{name}'; {suggestion(name, captured)}", *place, side)
        captured.update(step.capture)


def _check_step(step: Step, services: dict[str, Service]) -> Iterator[Invalid]:
    if step.expect.no_other_calls and not services:
        yield Invalid("no_other_calls needs an Environment, or no call could be seen", "expect", "no_other_calls")
    if step.expect.calls_in_order and not step.expect.calls:
        yield Invalid("calls_in_order needs calls", "expect", "calls_in_order")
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
        if request.target.lower() not in addresses and "{{" not in request.target:
            rule = "must be the address of a grpc service of the Environment, which gives its proto"
            yield Invalid(f"the target {rule}; {suggestion(request.target, addresses)}", "request", "grpc", "target")
