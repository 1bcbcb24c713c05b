"""Parameters and forms are text. Here they become the values that their schemas speak of."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import UNSET

from harness.matching.json import NOT_JSON, decode_received
from harness.openapi.model import SEPARATORS, Media, Parameter, Schema
from harness.openapi.validation import Validator

Fields = Mapping[str, Sequence[str]]
_BRACKETED = re.compile(r"([^\[\]]+)((?:\[[^\[\]]*\]){1,20})")


def _spelled(text: str) -> Any:
    with suppress(*NOT_JSON):
        return decode_received(re.sub(r"^(-?)0+(?=\d)", r"\1", text))
    return text


def _nested(fields: Fields, declared: Mapping[str, object]) -> dict[str, Any]:
    """A field such as card[number] goes where its brackets lead, unless it is declared under that very name."""
    made: dict[str, Any] = {}
    for name, values in fields.items():
        found = None if name in declared else _BRACKETED.fullmatch(name)
        *keys, last = [found[1], *filter(None, found[2][1:-1].split("]["))] if found else [name]
        holder = made
        for key in keys:
            if not isinstance(holder.get(key), dict):
                holder[key] = {}
            holder = holder[key]
        holder[last] = values[0] if len(values) == 1 else list(values)
    return made


class FieldReader:
    def __init__(self, validator: Validator) -> None:
        self._validator = validator

    def types(self, schema: Schema) -> set[str]:
        named = (facet.get("type", ()) for facet in self._validator.facets(schema))
        return {name for names in named for name in ([names] if isinstance(names, str) else names)}

    def _properties(self, schema: Schema) -> dict[str, list[Schema]]:
        found: dict[str, list[Schema]] = {}
        for facet in self._validator.facets(schema):
            for name, one in facet.get("properties", {}).items():
                found.setdefault(name, []).append(one)
        return found

    def _under(self, schema: Schema, key: str) -> list[Schema]:
        return [facet[key] for facet in self._validator.facets(schema) if isinstance(facet.get(key), dict)]

    def _typed(self, value: Any, schemas: list[Schema]) -> Any:
        """As the first of the schemas that can read it has it."""
        schema: Schema = {"anyOf": schemas or [{}]}
        types = self.types(schema)
        if isinstance(value, str):
            if self._validator.holds(schema, value):
                return value
            spelled = _spelled(value)
            if self._validator.holds(schema, spelled):
                return spelled
            if "array" not in types or isinstance(spelled, list):
                return value if "string" in types or spelled is None or isinstance(spelled, str) else spelled
            value = [value]
        if isinstance(value, dict) and "array" in types and all(key.isdecimal() for key in value):
            value = list(value.values())
        if isinstance(value, list):
            return [self._typed(item, self._under(schema, "items")) for item in value]
        properties, others = self._properties(schema), self._under(schema, "additionalProperties")
        return {name: self._typed(item, properties.get(name, others)) for name, item in value.items()}

    def form(self, fields: Fields, media: Media) -> Any:
        declared, split = self._properties(media.schema), dict(fields)
        for name in media.separators.keys() & fields.keys():
            if "array" in self.types({"anyOf": declared.get(name, [])}):
                split[name] = [item for value in fields[name] for item in value.split(media.separators[name])]
        return self._typed(_nested(split, declared), [media.schema])

    def parameter(self, wanted: Parameter, fields: Fields) -> Any:
        """UNSET if it is not there."""
        types, values = self.types(wanted.schema), fields.get(wanted.name)
        if values is None:
            spread: Any = UNSET
            if wanted.style == "deepObject":
                spread = _nested(fields, {}).get(wanted.name, UNSET)
            elif "object" in types and wanted.style == "form" and wanted.explode and not wanted.is_json:
                names = self._properties(wanted.schema)
                spread = _nested({name: v for name, v in fields.items() if name in names or not names}, names) or UNSET
            return spread if spread is UNSET else self._typed(spread, [wanted.schema])
        if wanted.is_json:
            return _spelled(values[0])
        return self._typed(_unpacked(wanted, values, types), [wanted.schema])


def _unpacked(wanted: Parameter, values: Sequence[str], types: set[str]) -> Any:
    separator = SEPARATORS.get(wanted.style, ",")
    if wanted.holder == "headers":
        values = [", ".join(values)]
    elif wanted.style == "label":
        values, separator = [values[0].removeprefix(".")], "." if wanted.explode else ","
    elif wanted.style == "matrix":
        values = [values[0].replace(f";{wanted.name}=", ";").removeprefix(";")]
        separator = ";" if wanted.explode else ","
    if types.isdisjoint(("array", "object")) or (wanted.explode and wanted.holder in ("query", "cookies")):
        return values[0] if len(values) == 1 else list(values)
    items = [item.strip() for value in values for item in value.split(separator)]
    if "array" in types:
        return items
    pairs = (
        (item.partition("=")[::2] for item in items) if wanted.explode else zip(items[::2], items[1::2], strict=False)
    )
    return dict(pairs)
