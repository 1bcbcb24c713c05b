"""What `env` holds while a file is loaded."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from harness.model.template import is_template

# Scripts get these, so steps do too. Their values are known only once the run has begun.
_OF_THE_RUN = frozenset(
    (
        *("SCENARIO_DIR", "E2E_RESULTS_DIR", "E2E_LOG_DIR", "E2E_CA_FILE", "E2E_PYTHON", "E2E_ROUND"),
        *("COMPOSE_PROJECT_NAME", "COMPOSE_FILE", "OTEL_EXPORTER_OTLP_ENDPOINT"),
        *("KUBECONFIG", "E2E_NAMESPACE", "E2E_KIND_CLUSTER"),
    )
)
_OF_THE_LISTENERS = ("E2E_SINK_", "E2E_SERVICE_")


@dataclass(frozen=True)
class Variables:
    """Unless they are `complete`, the file is only being validated or listed, and an unset one is left open.

    `in_steps`: the file has templates that are filled in as it runs. `in_scenario`: the run has variables to add.
    """

    values: Mapping[str, str]
    complete: bool
    in_steps: bool = False
    in_scenario: bool = False

    @classmethod
    def of_caller(cls, *, to_run: bool = True) -> "Variables":
        """What is validated or generated must not depend on who does it."""
        return cls(os.environ if to_run else {}, to_run)

    def adding(self, more: Mapping[str, str]) -> "Variables":
        known = {name: value for name, value in more.items() if not is_template(value)}
        return replace(self, values={**self.values, **known}) if known else self

    def for_steps(self, *, in_scenario: bool = False) -> "Variables":
        return replace(self, in_steps=True, in_scenario=in_scenario)

    def set_by_the_run(self, names: Collection[str]) -> list[str]:
        return [
            name for name in names if self.in_scenario and (name in _OF_THE_RUN or name.startswith(_OF_THE_LISTENERS))
        ]
