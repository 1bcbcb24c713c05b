"""Fills in one template, or all that a part of the model holds."""

from collections.abc import Collection, Iterator
from typing import Any

from msgspec import Struct

from harness.matching.json import as_text
from harness.matching.operators import as_argument, as_literal, check_operators, is_matcher
from harness.model.errors import Problem, suggestion
from harness.model.template import Template, templates_in
from harness.templates.language import Inserted, Values, pieces, uses
from harness.templates.places import Place, joined
from harness.templates.shell import script_index

_PLACES: dict[str, Place] = {
    "url": "url",
    "path": "url",
    "body": "json",
    "body_contains": "json",
    "command": "shell",
    "pattern": "regex",
    "regex": "regex",
    "$regex": "regex",
}


def value_of(template: Template, values: Values, place: Place = "text") -> Any:
    """Raises Invalid. A single expression keeps its type, wherever data may stand."""
    parts = list(pieces(template, values if "env" in values else {**values, "env": template.variables}))
    if template.becomes in ("data", "expected") and place == "text" and uses(template).is_one_expression:
        assert isinstance(parts[0], Inserted)
        return as_literal(parts[0].value) if template.becomes == "expected" else parts[0].value
    text = joined(parts, place)
    return template.becomes(text) if callable(template.becomes) else text


def filled(part: Any, values: Values, place: Place = "text") -> Any:
    """A copy without templates, but for those that each event fills in. Its rules are checked again."""
    if isinstance(part, Template):
        return part if part.per_event else value_of(part, values, place)
    if isinstance(part, Struct):
        fields = part.__struct_fields__
        return type(part)(**{name: filled(getattr(part, name), values, _place(part, name)) for name in fields})
    if isinstance(part, dict):
        return _filled_mapping(part, values)
    if isinstance(part, list | tuple):
        script = script_index(part) if place == "shell" else None
        return type(part)(filled(item, values, place if at == script else "text") for at, item in enumerate(part))
    return part


def _filled_mapping(part: dict[str, Any], values: Values) -> dict[str, Any]:
    mapping = {}
    for key, item in part.items():
        value = filled(item, values, "regex" if key == "$regex" else "text")
        name = as_text(value_of(key, values)) if isinstance(key, Template) and not key.per_event else key
        mapping[name] = as_argument(key, value) if isinstance(item, Template) else value
    if is_matcher(part) and any(isinstance(item, Template) and item.becomes == "expected" for item in part.values()):
        check_operators(mapping)
    return mapping


def _place(part: Struct, field: str) -> Place:
    if field != "text":
        return _PLACES.get(field, "text")
    kind = next((str(v) for name, v in getattr(part, "headers", {}).items() if name.lower() == "content-type"), "")
    return "form" if "x-www-form-urlencoded" in kind else "json" if "json" in kind else "text"


def undefined_in(template: Template, known: Collection[str], why: str = "") -> Iterator[str]:
    for name in sorted(template.names.difference(known)):
        remedy = f"{suggestion(name, [*known, 'env'])} (braces stay text inside {{% raw %}} and {{% endraw %}})"
        yield f"'{name}' in '{template[:200]}' is undefined{why.format(name)}; {remedy}"


def undefined_names(part: Any, known: Collection[str], file: object, why: str = "") -> Iterator[Problem]:
    """An emit knows the names of its events, and checks those templates itself."""
    for template in (template for template in templates_in(part) if not template.per_event):
        yield from (Problem(message, str(file), template.line) for message in undefined_in(template, known, why))
