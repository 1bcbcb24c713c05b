"""Whether a kept run can go on with a scenario's files as they are now."""

from msgspec.structs import replace

from harness.load.scenario import Scenario
from harness.model.errors import StackOutdated
from harness.model.result import Result

_RELOAD_FIXTURES = ("http", "grpc")


def _fixed_at_up(scenario: Scenario) -> object:
    layout, services = scenario.layout, scenario.tests.services
    boundaries = [replace(one, fixtures=()) if one.kind in _RELOAD_FIXTURES else one for one in services]
    return layout.sinks, layout.compose, layout.settings.compose, boundaries, scenario.env, scenario.secret_values


def require_same_rig(kept: Scenario, now: Scenario, so_far: Result) -> None:
    if _fixed_at_up(now) != _fixed_at_up(kept):
        raise StackOutdated.of(
            now.id, "the sinks, the Environment, the list of Compose files, env or secrets have changed"
        )
    if any(trouble.phase == "up" for trouble in so_far.troubles):
        raise StackOutdated.of(now.id, "`up` failed in the kept run")
