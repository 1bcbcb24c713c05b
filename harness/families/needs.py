"""What a scenario's own files ask of its stack."""

from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from harness.load.scenario import Scenario
from harness.model.errors import RunError, suggestion
from harness.model.template import texts_in
from harness.stack.isolate import FixedNames


def _services_acted_on(scenario: Scenario) -> list[str]:
    source = scenario.layout.settings.source
    steps = [step for _, step in scenario.workload.walk()] if scenario.workload else []
    requests = [step.request for step in scenario.tests.steps]
    return [
        *([source.service] if source and source.service else []),
        *(name for step in steps for name in step.services()),
        *(request.exec.service for request in requests if request.exec),
    ]


def check_services(scenario: Scenario, services: Collection[str]) -> None:
    for name in (*scenario.layout.settings.may_exit, *_services_acted_on(scenario)):
        if name not in services:
            raise RunError(f"the stack has no service '{name}'; {suggestion(name, services)}")


def mocked_services(scenario: Scenario, service_named: Callable[[str], str | None]) -> set[str]:
    """Those whose name a mock has, and that nothing else in the scenario needs."""
    boundaries = scenario.tests.services
    mocked = {service_named(one.offered_at.host) for one in boundaries if one.mode == "mocked"}
    targets = (urlsplit(one.http_target or f"//{one.grpc_target}") for one in boundaries if one.mode == "real")
    needed = {*_services_acted_on(scenario), *(service_named(target.hostname or "") for target in targets)}
    return {name for name in mocked - needed if name}


def fixed_names(scenario: Scenario) -> FixedNames:
    helpers = [path for name, path in scenario.layout.files.items() if name.endswith((".sh", ".py"))]
    scripts = [path.read_text(errors="replace") for path in helpers if scenario.layout.scripts and path.is_file()]
    commands = [step.request.exec for step in scenario.tests.steps]
    return FixedNames("\n".join(scripts), "\n".join(texts_in([scenario.workload, commands])))
