"""Where a value breaks a schema, in words that say what the document wants."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from fractions import Fraction
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, ValidationError, validators
from msgspec import UNSET

from harness.matching.json import brief
from harness.openapi.dialects import AT, BARRED
from harness.openapi.model import Schema

_TIME = r"[Tt]([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]\d\d:\d\d)"
_WANTS = {
    "enum": "one of {}",
    "const": "{}",
    "pattern": "text that matches {}",
    "format": "the format {}",
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "a length of at least {}",
    "maxLength": "a length of at most {}",
    "minItems": "a list of at least {}",
    "maxItems": "a list of at most {}",
    "uniqueItems": "no item twice",
    "not": "a value that is not ruled out",
    "contains": "a list with an item that matches 'contains'",
}


class Breach(NamedTuple):
    """`at` is the file and line that want it otherwise."""

    where: str
    wanted: str
    actual: Any
    at: str
    got: str | None = None

    def __str__(self) -> str:
        return f"{self.where}: expected {self.wanted}, got {self.got or brief(self.actual)}"


def _is_date(text: str, rest: str = "") -> bool:
    try:
        return bool(re.fullmatch(rf"\d{{4}}-\d\d-\d\d{rest}", text) and date.fromisoformat(text[:10]))
    except ValueError:
        return False


_FORMATS: dict[str, tuple[type, Callable[[Any], object]]] = {
    "date": (str, _is_date),
    "date-time": (str, lambda text: _is_date(text, _TIME)),
    "uuid": (str, re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch),
    "int32": (int, lambda number: -(2**31) <= number < 2**31),
    "int64": (int, lambda number: -(2**63) <= number < 2**63),
}


def _format(_: Any, name: str, value: Any, __: Schema) -> Iterator[ValidationError]:
    if name in _FORMATS and type(value) is _FORMATS[name][0] and not _FORMATS[name][1](value):
        yield ValidationError(name)


def _multiple_of(validator: Any, step: Any, value: Any, _: Schema) -> Iterator[ValidationError]:
    """By its digits: as doubles, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(str(step))


def _required(validator: Any, names: list[str], value: Any, _: Schema) -> Iterator[ValidationError]:
    if validator.is_type(value, "object"):
        yield from (ValidationError(name, path=[name], instance=UNSET) for name in names if name not in value)


class Validator:
    """For the schemas of one document."""

    def __init__(self, schemas: list[Schema]) -> None:
        self._schemas = schemas
        own = {"format": _format, "multipleOf": _multiple_of, "required": _required}
        kind = validators.extend(Draft202012Validator, own)
        self._root = kind({"$defs": {str(number): schema for number, schema in enumerate(schemas)}})

    def _errors(self, schema: Schema, value: Any) -> Iterator[ValidationError]:
        yield from self._root.evolve(schema=schema).iter_errors(value)

    def holds(self, schema: Schema, value: Any) -> bool:
        return next(self._errors(schema, value), None) is None

    def breaches(self, schema: Schema, value: Any, where: str) -> Iterator[Breach]:
        for error in self._errors(schema, value):
            yield from _explained(error, where)

    def facets(self, schema: Schema) -> Iterator[Schema]:
        """The schema, and all others that may apply to the same value."""
        yield schema
        branches = [branch for key in ("allOf", "anyOf", "oneOf") for branch in schema.get(key, ())]
        branches += [schema[key] for key in ("then", "else") if key in schema]
        branches += [self._schemas[int(schema["$ref"].rpartition("/")[2])]] if "$ref" in schema else []
        for branch in branches:
            yield from self.facets(branch)


def _explained(error: ValidationError, root: str) -> Iterator[Breach]:
    where = root + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    schema: Any = error.schema
    key, wanted, value, at = str(error.validator), error.validator_value, error.instance, schema.get(AT, "")
    if BARRED in schema:
        # It may well be a password.
        yield Breach(where, f"nothing, since it is {schema[BARRED]}", UNSET, at, "a value")
    elif key == "required":
        yield Breach(where, "a value, since it is required", UNSET, at)
    elif key == "type":
        yield Breach(where, wanted if isinstance(wanted, str) else " or ".join(wanted), value, at)
    elif key == "additionalProperties":
        for name in (name for name in value if name not in schema.get("properties", ())):
            if not any(re.search(pattern, name) for pattern in schema.get("patternProperties", ())):
                yield Breach(f"{where}.{name}", "nothing, since no other property is allowed", value[name], at)
    elif key in ("anyOf", "oneOf") and error.context:
        yield from _of_nearest_branch(error, Breach(where, "", value, at), root)
    elif key == "oneOf":
        yield Breach(
            where, "a value that matches only one branch of oneOf", value, at, f"{brief(value)}, which matches more"
        )
    elif key in _WANTS:
        yield Breach(where, _WANTS[key].format(brief(wanted)), value, at)
    else:
        yield Breach(where, f"a value that meets '{key}' ({error.message[-200:]})", value, at)


def _of_nearest_branch(error: ValidationError, whole: Breach, root: str) -> Iterator[Breach]:
    branches: dict[object, list[ValidationError]] = {}
    for one in error.context:
        branches.setdefault(one.relative_schema_path[0], []).append(one)
    wrong_types = {
        branch: one for branch, found in branches.items() for one in found if one.validator == "type" and not one.path
    }
    if not (near := [found for branch, found in branches.items() if branch not in wrong_types]):
        kinds = (breach.wanted for one in wrong_types.values() for breach in _explained(one, root))
        yield whole._replace(wanted=" or ".join(dict.fromkeys(kinds)))
        return
    remark = f" (in the nearest branch of {error.validator})" if near[1:] else ""
    for one in min(near, key=len):
        yield from (breach._replace(wanted=breach.wanted + remark) for breach in _explained(one, root))
