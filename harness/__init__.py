"""End-to-end tests for systems that run on Docker Compose. Each name is imported when it is first used."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from harness.api import run_scenario, run_scenarios
    from harness.evidence.parser import extract_evidence
    from harness.model.errors import Refused, RunError
    from harness.model.result import Result
    from harness.run.offline import judge, judge_stored
    from harness.run.running import RunningScenario, start_scenario
    from harness.run.standalone import run_tests
    from harness.store.results import read_result
    from harness.workflows.validate import validate

__all__ = [
    "Refused",
    "Result",
    "RunError",
    "RunningScenario",
    "extract_evidence",
    "judge",
    "judge_stored",
    "read_result",
    "run_scenario",
    "run_scenarios",
    "run_tests",
    "start_scenario",
    "validate",
]
_MODULES = {
    "harness.api": ("run_scenario", "run_scenarios"),
    "harness.evidence.parser": ("extract_evidence",),
    "harness.model.errors": ("Refused", "RunError"),
    "harness.model.result": ("Result",),
    "harness.run.offline": ("judge", "judge_stored"),
    "harness.run.running": ("RunningScenario", "start_scenario"),
    "harness.run.standalone": ("run_tests",),
    "harness.store.results": ("read_result",),
    "harness.workflows.validate": ("validate",),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'harness' has no attribute '{name}'")
