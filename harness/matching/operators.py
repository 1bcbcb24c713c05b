"""The matchers that can stand in place of an expected value, and what each takes."""

import operator
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from harness.matching.json import NOT_JSON, decode
from harness.matching.patterns import check_regex
from harness.model.base import Invalid
from harness.model.errors import suggestion
from harness.model.template import is_template

JSON_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
BOUNDS = {"$gte": operator.ge, "$lte": operator.le, "$gt": operator.gt, "$lt": operator.lt}
# Keys of JSON Schema, OData and MongoDB that look like a slip for a matcher.
_KNOWN_DATA = frozenset(("$ref", "$top", "$id", "$oid", "$date", "$set", "$inc", "$and", "$or", "$key", "$sum"))
_AS_DATA = "if it is data, write {$literal: ...} around it"


def json_type(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float | Decimal):
        return "number"
    if isinstance(value, str):
        return "string"
    return "object" if isinstance(value, dict) else "array"


_ARGUMENTS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "$regex": (
        "a pattern; an empty one holds for any text",
        lambda argument: isinstance(argument, str) and argument != "",
    ),
    "$type": ("one of " + ", ".join(JSON_TYPES), lambda argument: argument in JSON_TYPES),
    "$any": ("true", lambda argument: argument is True),
    "$absent": ("true", lambda argument: argument is True),
    "$literal": ("a value", lambda argument: True),
    "$not": ("a value or a matcher", lambda argument: True),
    "$each": ("a value or a matcher", lambda argument: argument != {}),
    "$contains": ("an item, or a part of a text, that is not empty", lambda argument: argument not in ("", {})),
    "$length": ("a whole number or a matcher", lambda argument: type(argument) is int or is_matcher(argument)),
    "$in": ("a list that is not empty", lambda argument: json_type(argument) == "array" and bool(argument)),
    "$unordered": ("a list", lambda argument: json_type(argument) == "array"),
    **dict.fromkeys(BOUNDS, ("a number", lambda argument: json_type(argument) == "number")),
}
OPERATORS = frozenset(_ARGUMENTS)


def is_matcher(value: Any) -> bool:
    return isinstance(value, dict) and not OPERATORS.isdisjoint(value)


def holds_matcher(value: Any) -> bool:
    if isinstance(value, dict):
        return is_matcher(value) or any(map(holds_matcher, value.values()))
    return isinstance(value, list | tuple) and any(map(holds_matcher, value))


def _has_dollar_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any(key.startswith("$") or _has_dollar_key(item) for key, item in value.items())
    return isinstance(value, list | tuple) and any(map(_has_dollar_key, value))


def as_literal(value: Any) -> Any:
    """Data as an expected value, in which no key is taken for a matcher."""
    return {"$literal": value} if _has_dollar_key(value) else value


def as_argument(name: str, filled_in: Any) -> Any:
    """A variable or a header is always text, so where a number is wanted it can only mean the one that it spells."""
    if (name in BOUNDS or name == "$length") and isinstance(filled_in, str) and not is_template(filled_in):
        with suppress(*NOT_JSON):
            return decode(filled_in)
    return filled_in


def check_matchers(value: Any, *path: str | int, required: bool = False, negated: bool = False) -> None:
    """Raises Invalid for a matcher that could never be evaluated. `negated`: the check holds when it does not match."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            check_matchers(item, *path, index, negated=negated)
    elif isinstance(value, dict):
        if required and not value:
            raise Invalid("give a value, or a matcher such as {$any: true}", *path)
        if required or is_matcher(value):
            check_operators(value, *path)
        elif value == {"operator": "nonempty"}:
            raise Invalid(f"this is a matcher of E2Engine; ours is {{$any: true}} or {{$regex: .}}; {_AS_DATA}", *path)
        for name, item in value.items():
            if name.startswith("$") and name not in OPERATORS:
                _check_data_key(name, (*path, name), negated=negated)
            if name != "$literal":
                check_matchers(item, *path, name, negated=negated or name == "$not")


def check_operators(matcher: dict[str, Any], *path: str | int) -> None:
    for name, argument in matcher.items():
        if name not in _ARGUMENTS:
            raise Invalid(f"'{name}' is not a matcher; {suggestion(name, OPERATORS)}", *path, name)
        wanted, fits = _ARGUMENTS[name]
        if not is_template(argument) and not fits(argument):
            raise Invalid(f"{name} takes {wanted}", *path, name)
        if not is_template(argument) and name == "$regex":
            check_regex(argument, *path, name)


def _check_data_key(name: str, path: tuple[str | int, ...], *, negated: bool) -> None:
    edits, nearest = min((_edits(name.lower()[:20], known), known) for known in OPERATORS)
    if edits <= 2 and (negated or name not in _KNOWN_DATA):
        raise Invalid(f"'{name}' is not a matcher; did you mean '{nearest}'? Or, {_AS_DATA}", *path)
    if negated:
        remedy = f"{suggestion(name, OPERATORS)}; {_AS_DATA}"
        raise Invalid(f"'{name}' is not a matcher, so this check would hold for almost anything; {remedy}", *path)


def _edits(one: str, other: str) -> int:
    row = list(range(len(other) + 1))
    for done, letter in enumerate(one, 1):
        above, row = row, [done]
        for at, theirs in enumerate(other):
            row.append(min(above[at] + (letter != theirs), above[at + 1] + 1, row[at] + 1))
    return row[-1]
