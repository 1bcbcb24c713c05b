"""What a Test refers to, and can be checked before anything is sent."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from harness.model.base import Invalid
from harness.model.errors import Problem, suggestion
from harness.model.resources import Envelope, Environment, EnvironmentSpec, Service, Step, Test
from harness.model.template import is_template, templates_in
from harness.model.written import StepsSpec, WrittenTest
from harness.templates.filling import undefined_names
from harness.templates.language import FIXTURE_NAMES, STEP_NAMES


def check_names(written: Envelope[Any], file: Path) -> Iterator[Problem]:
    """Outside steps and fixtures, a template knows only `env`."""
    spec, elsewhere = written.spec, list[Any]()
    if isinstance(spec, WrittenTest):
        elsewhere = [
            spec.request,
            spec.expect,
            spec.eventually,
            spec.steps,
            spec.last,
            spec.cases,
            list(spec.fixtures.values()),
        ]
    elif isinstance(spec, StepsSpec):
        elsewhere = [spec]
    elif isinstance(spec, EnvironmentSpec):
        elsewhere = [fixture.then for service in spec.services for fixture in service.fixtures]
        yield from undefined_names(elsewhere, FIXTURE_NAMES, file)
    scoped = set(map(id, templates_in(elsewhere)))
    yield from undefined_names([one for one in templates_in(written) if id(one) not in scoped], (), file)


def undefined_in_test(test: Test, captured_before: Collection[str]) -> Iterator[Problem]:
    """Each template uses only the names that are known where it stands."""
    known, spec = {*STEP_NAMES, *captured_before}, test.spec
    for step in spec.all_steps:
        here = set(known)
        for scope in step.scopes:
            yield from undefined_names(scope.values, here, scope.file)
            here.update(scope.values)
        parts = [step.request, step.expect, step.capture, step.eventually] if step.has_templates else []
        case = f" in the case {test.name.partition('[')[2][:-1]}" if spec.case else ""
        why = case.replace("{", "{{").replace("}", "}}") + ": no earlier step captures '{}'"
        yield from undefined_names(parts, here, step.origin.file, why)
        known.update(step.captured)
    known.update(spec.case.values if spec.case else ())
    for fixture in (fixture for fixtures in spec.fixtures.values() for fixture in fixtures):
        yield from undefined_names(fixture.then, {*known, *FIXTURE_NAMES}, test.file)
        yield from undefined_names([fixture.when, fixture.times, fixture.delay, fixture.fault], known, test.file)


def check_test(test: Test, environment: Environment | None, *, alone: bool) -> Iterator[Problem]:
    """`alone`: its Environment may be elsewhere."""
    services = {service.id: service for service in environment.spec.services} if environment else {}
    can_tell = environment or not alone
    for step in test.spec.all_steps:
        for fault in (*_check_order(step), *(_check_step(step, services) if can_tell else ())):
            yield Problem(str(fault), step.origin.file, step.origin.lines.get(fault.path, step.origin.line))
    mocks = {name: service for name, service in services.items() if service.mode == "mocked" and service.kind != "smtp"}
    for name, fixtures in test.spec.fixtures.items() if can_tell else ():
        line = test.line_of("fixtures", name)
        if name not in mocks:
            yield Problem(f"the Environment has no mock '{name}'; {suggestion(name, mocks)}", test.file, line)
        elif any(side and side.protocol != mocks[name].kind for one in fixtures for side in (one.when, one.then)):
            yield Problem(f"a fixture of '{name}' goes under '{mocks[name].kind}'", test.file, line)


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
