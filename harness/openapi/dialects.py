"""The schemas of OpenAPI 3.0 and 3.1 as plain JSON Schema, once for requests and once for responses."""

import re
import warnings
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple

from harness.model.errors import Problems, suggestion
from harness.openapi.model import Schema
from harness.openapi.source import Part, Source

# The mark of a property that must stay out: readOnly in a request, and writeOnly in a response.
Barred = Literal["readOnly", "writeOnly"]
AT, BARRED = "x-at", "x-barred"

_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_NUMBER = (int, float, Decimal)
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_COUNTS = [f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")]
_PLAIN: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(_COUNTS, ((int,), "a whole number")),
    **dict.fromkeys(("multipleOf", *_BOUNDS, *_BOUNDS.values()), (_NUMBER, "a number")),
    "enum": ((list,), "a list"),
    "format": ((str,), "text"),
    "uniqueItems": ((bool,), "true or false"),
}
_OF_A_PART = ("items", "contains", "additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties")
_OF_THE_SAME = ("not", "if", "then", "else")
_BRANCHES = ("allOf", "anyOf", "oneOf")
_ONLY_IN_ECMASCRIPT = re.compile(r"\\[pPu]\{|\\[ck]|\[\^\]|\(\?<[=!]|\\[wsd]-|-\\[wsd]")


class _Use(NamedTuple):
    """`excused` properties are not required. `around` are the referenced schemas that apply to this value already."""

    barred: Barred
    excused: frozenset[str] = frozenset()
    around: frozenset[tuple[Path, tuple[str | int, ...]]] = frozenset()


class Translator:
    def __init__(self, source: Source, top: Part, problems: Problems, *, is_3_0: bool) -> None:
        self.schemas: list[Schema] = []
        self.remarks: dict[str, None] = {}
        self._source = source
        self._top = top
        self._problems = problems
        self._is_3_0 = is_3_0
        self._numbers: dict[object, int] = {}
        self._waiting: list[tuple[int, Part, _Use]] = []

    def schema(self, part: Part, barred: Barred) -> Schema:
        made = {} if part.value is None else self._schema(part, _Use(barred))
        # Not by recursion, since the references of a large document form very long chains.
        while self._waiting:
            number, target, use = self._waiting.pop()
            self.schemas[number] = self._schema(target, use)
        return made

    def _schema(self, part: Part, use: _Use) -> Schema:
        made: Schema = {AT: self._source.at(part)}
        if isinstance(part.value, bool):
            return made if part.value else made | {"not": {}}
        with self._problems.gathering():
            if not isinstance(part.value, dict):
                raise part.refusal(f"'{part.path[-1] if part.path else part.file.name}' must be a schema; correct it")
            self._source.chain(part)
            if self._is_3_0 and "$ref" in part.value:
                return self._reference(self._source.target(part["$ref"]), use)
            use = use._replace(excused=use.excused | self._barred_names(part, use.barred))
            for key, value in part.entries():
                with self._problems.gathering():
                    made |= self._keyword(key, value, use)
            made = self._discriminated(made, part, use)
            if self._is_3_0:
                made |= {key: made.pop(b) for key, b in _BOUNDS.items() if part[key].value is True and b in made}
                if part["nullable"].flag:
                    return {"if": {"type": "null"}, "else": made}
        return made

    def _keyword(self, key: str, value: Part, use: _Use) -> Schema:
        inner = _Use(use.barred)
        if key == "$ref":
            return self._reference(self._source.target(value), use)
        if key == "$dynamicRef":
            raise value.refusal("$dynamicRef is not supported; use $ref")
        if key in ("additionalProperties", "unevaluatedProperties", "items") and isinstance(value.value, bool):
            return {key: value.value}
        if key in _OF_A_PART or key in _OF_THE_SAME:
            is_condition = key in ("not", "if")
            same = use._replace(excused=frozenset()) if is_condition else use
            return {key: self._schema(value, inner if key in _OF_A_PART else same)}
        if key in _BRANCHES or key == "prefixItems":
            return {key: [self._schema(item, use if key in _BRANCHES else inner) for item in value.items()]}
        if key == "properties":
            return {key: {name: self._property(one, inner) for name, one in value.entries()}}
        if key == "dependentSchemas":
            return {key: {name: self._schema(one, use) for name, one in value.entries()}}
        if key == "patternProperties":
            # One that cannot be read must still keep its names from counting as additional.
            patterns = ((self._pattern(name, one), one) for name, one in value.entries())
            return {key: {name or ".*": self._schema(one, inner) if name else {} for name, one in patterns}}
        if key == "pattern":
            return {key: pattern} if (pattern := self._pattern(value.text, value)) else {}
        if key == "required":
            if isinstance(value.value, bool):
                raise value.refusal("in a schema, 'required' is a list; name this property in that of its object")
            return {key: [name for item in value.items() if (name := str(item.value)) not in use.excused]}
        if key == "dependentRequired":
            return {key: {name: [item.text for item in one.items()] for name, one in value.entries()}}
        if key == "type":
            for name in map(str, value.value if isinstance(value.value, list) else [value.value]):
                if name not in _TYPES:
                    remedy = 'write "null" in quotes' if name == "None" else suggestion(name, _TYPES)
                    raise value.refusal(f"'{name.replace('None', 'null')}' is not the name of a type; {remedy}")
        elif key in _BOUNDS and self._is_3_0 and isinstance(value.value, bool):
            return {}
        elif key in _PLAIN and type(value.value) not in _PLAIN[key][0]:
            raise value.refusal(f"'{key}' must be {_PLAIN[key][1]}; correct it")
        elif key == "multipleOf" and value.value <= 0:
            raise value.refusal("'multipleOf' must be above 0; correct it")
        return {key: value.value} if key in _PLAIN or key in ("type", "const") else {}

    def _reference(self, target: Part, use: _Use) -> Schema:
        # As where a parent lists its children, and each of those includes the parent.
        if (place := (target.file, target.path)) in use.around:
            return {}
        if (place, use) not in self._numbers:
            self._numbers[place, use] = len(self.schemas)
            self._waiting.append((len(self.schemas), target, use._replace(around=use.around | {place})))
            self.schemas.append({})
        return {"$ref": f"#/$defs/{self._numbers[place, use]}"}

    def _family(self, part: Part, seen: list[Part]) -> list[Part]:
        """The schema, with all that it includes by `$ref` and `allOf`."""
        for one in self._source.chain(part):
            if isinstance(one.value, dict) and not any(one.value is other.value for other in seen):
                seen.append(one)
                for branch in one["allOf"].items() if "allOf" in one.value else ():
                    self._family(branch, seen)
        return seen

    def _is_barred(self, part: Part, barred: Barred) -> bool:
        return any(one.value.get(barred) is True for one in self._family(part, []))

    def _barred_names(self, part: Part, barred: Barred) -> set[str]:
        holders = (one["properties"] for one in self._family(part, []) if "properties" in one.value)
        return {name for holder in holders for name, one in holder.entries() if self._is_barred(one, barred)}

    def _property(self, part: Part, use: _Use) -> Schema:
        made = self._schema(part, use)
        return {AT: self._source.at(part), BARRED: use.barred, "not": {}} if self._is_barred(part, use.barred) else made

    def _pattern(self, written: str, part: Part) -> str | None:
        pattern = re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", written)
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(pattern)
        except re.error as error:
            if not _ONLY_IN_ECMASCRIPT.search(pattern):
                raise part.refusal(f"'{written}' is not a regular expression ({error}); correct it") from None
            self.remarks[f"the pattern at {self._source.at(part)}, which Python cannot read"] = None
            return None
        return pattern

    def _discriminated(self, made: Schema, part: Part, use: _Use) -> Schema:
        """A value that names its branch is held to that one alone, since the branches often overlap."""
        key = next((key for key in ("oneOf", "anyOf") if key in made), None)
        if not key or not (name := part["discriminator"]["propertyName"].text):
            return made
        references = [item["$ref"] for item in part[key].items() if isinstance(item.value, dict)]
        targets = {one.text.rpartition("/")[2]: self._source.target(one) for one in references if one.text}
        for value, one in part["discriminator"]["mapping"].entries():
            named = self._top["components"]["schemas"][one.text]
            targets[value] = self._source.target(one) if named.value is None else named

        def says(*values: Any) -> Schema:
            return {"type": "object", "required": [name], "properties": {name: {"enum": list(values)}}}

        chosen = [{"if": says(value), "then": self._reference(target, use)} for value, target in targets.items()]
        otherwise = {"if": says(*targets), "else": {AT: made[AT], key: made.pop(key)}}
        return made | {"allOf": [*made.get("allOf", ()), *chosen, otherwise]}
