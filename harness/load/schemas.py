"""JSON Schemas, generated from the model. `python -m harness.load.schemas DIR` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from harness.load.resources import KINDS
from harness.model.oracle import OracleConfig
from harness.model.result import Result
from harness.model.scenario import ScenarioSettings
from harness.model.settings import Settings, Suite
from harness.model.workload import Workload

MODELS: dict[str, Any] = {
    "oracle": OracleConfig,
    "scenario": ScenarioSettings,
    "harness": Settings,
    "suite": Suite,
    "workload": Workload,
    "result": Result,
    **{kind.lower(): model for kind, model in KINDS.items()},
}


def _allow_text_times(part: Any) -> None:
    if isinstance(part, dict) and part.get("format") == "time-span":
        part["type"] = ["string", "number"]
        del part["format"]
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        _allow_text_times(inner)


def schema_text(model: Any) -> str:
    schema = msgspec.json.schema(model)
    _allow_text_times(schema)
    for definition in schema["$defs"].values():
        definition.get("properties", {}).pop("installed", None)
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1) + "\n"


if __name__ == "__main__":
    for name, described in MODELS.items():
        Path(sys.argv[1], f"{name}.schema.json").write_text(schema_text(described))
