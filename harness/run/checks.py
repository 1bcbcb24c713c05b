"""What must be known before a run starts, and the loader cannot tell."""

from harness.load.layout import load_layout
from harness.load.project import Project
from harness.load.scenario import Scenario, load_scenario, secret_values
from harness.model.resources import TestPlan
from harness.model.settings import Settings
from harness.store.masking import Masker


def check_protocols(plan: TestPlan, settings: Settings) -> None:
    if any(service.kind != "http" for service in plan.services):
        from harness.declarative.boundaries import check_plan

        check_plan(plan, settings)


def load_checked(project: Project, scenario_id: str) -> Scenario:
    with Masker.random(secret_values(project, load_layout(project, scenario_id))).refusals():
        scenario = load_scenario(project, load_layout(project, scenario_id, to_run=True))
        check_protocols(scenario.tests, project.settings)
    return scenario
