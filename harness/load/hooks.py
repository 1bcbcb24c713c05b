"""`before_all`, `before_each` and `after_each` of scenario.yaml, whose templates are filled in as they run."""

from harness.load.documents import from_node, keys_of, single_node, with_keys, yaml_file
from harness.load.layout import Layout
from harness.load.references import undefined_in_test
from harness.load.steps import Hooks, StepLoader
from harness.load.tests import calls_in_cleanup
from harness.load.variables import Variables
from harness.model.errors import Problems
from harness.model.resources import Resource, Step, Test, TestSpec
from harness.model.scenario import HOOKS, ScenarioSettings


def load_hooks(layout: Layout, variables: Variables) -> tuple[Test | None, Hooks]:
    """`before_all` runs as a Test does."""
    loader = StepLoader(variables)
    steps: dict[str, tuple[Step, ...]] = dict.fromkeys(HOOKS, ())
    for file in filter(None, (yaml_file(layer, "scenario") for layer in layout.layers)):
        if given := set(HOOKS).intersection(keys_of(node := single_node(file))):
            document = from_node(with_keys(node, given.__contains__), file, ScenarioSettings, variables)
            steps |= {key: loader.unfolded(document, (key,), getattr(document.value, key)) for key in given}
    first, problems = None, Problems(calls_in_cleanup(steps["after_each"]))
    if before := steps["before_all"]:
        origin = before[0].origin
        first = Resource("Test", "before_all", TestSpec(before), origin.file, origin.line, has_templates=True)
        problems += undefined_in_test(first, ())
    problems.refuse_if_any()
    return first, Hooks(steps["before_each"], steps["after_each"], frozenset(n for one in before for n in one.captured))
