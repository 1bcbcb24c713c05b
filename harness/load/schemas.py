"""JSON Schemas, generated from the model. `python -m harness.load.schemas DIR` writes them."""

import json
import sys
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from harness import extensions
from harness.load.resources import KINDS
from harness.model.oracle import OracleConfig
from harness.model.result import Result
from harness.model.scenario import ScenarioSettings
from harness.model.settings import Settings, Suite
from harness.model.workload import EmitTarget, FaultAction, Workload, WorkloadStep

MODELS: dict[str, Any] = {
    "oracle": OracleConfig,
    "scenario": ScenarioSettings,
    "harness": Settings,
    "suite": Suite,
    "workload": Workload,
    "result": Result,
    **{kind.lower(): model for kind, model in KINDS.items()},
}


_TEMPLATE = {"type": "string", "pattern": r"\{[{%]"}
_TABLES = (WorkloadStep, EmitTarget, FaultAction)


def _allow_text(part: Any) -> None:
    """A time may be text, and any number, switch or choice may be a template."""
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        _allow_text(inner)
    if not isinstance(part, dict):
        return
    if part.get("format") == "time-span":
        part["type"] = ["string", "number"]
        del part["format"]
    elif part.get("type") in ("integer", "number", "boolean") or isinstance(part.get("enum"), list):
        own = {key: part.pop(key) for key in list(part) if key not in ("default", "description")}
        part["anyOf"] = [own, _TEMPLATE]


def schema_text(model: Any) -> str:
    tables = {
        base.__name__: [extensions.find(base.table, key) for key in extensions.BUILT_IN[base.table]]
        for base in (_TABLES if model is Workload else ())
    }
    (root, *_), definitions = msgspec.json.schema_components([model, *chain.from_iterable(tables.values())])
    for name, entries in tables.items():
        definitions[name] = {"anyOf": [{"$ref": f"#/$defs/{entry.__name__}"} for entry in entries]}
    for definition in definitions.values():
        definition.get("properties", {}).pop("installed", None)
    if model is not Result:
        _allow_text(definitions)
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}
    return json.dumps(schema, indent=1) + "\n"


if __name__ == "__main__":
    for name, described in MODELS.items():
        Path(sys.argv[1], f"{name}.schema.json").write_text(schema_text(described))
