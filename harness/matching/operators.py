"""The matchers that can stand in place of an expected value."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from harness.matching.json import NOT_JSON, decode
from harness.model.base import Invalid
from harness.model.errors import suggestion
from harness.model.template import is_template

JSON_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
BOUNDS = {"$gte": operator.ge, "$lte": operator.le, "$gt": operator.gt, "$lt": operator.lt}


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
    "$regex": ("text", lambda argument: isinstance(argument, str)),
    "$type": ("one of " + ", ".join(JSON_TYPES), lambda argument: argument in JSON_TYPES),
    "$any": ("true", lambda argument: argument is True),
    "$absent": ("true", lambda argument: argument is True),
    "$literal": ("a value", lambda argument: True),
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
    """A variable or a header is always text, so in a bound it can only mean the number that it spells."""
    if name in BOUNDS and isinstance(filled_in, str) and not is_template(filled_in):
        with suppress(*NOT_JSON):
            return decode(filled_in)
    return filled_in


def check_matchers(value: Any, *path: str | int, required: bool = False) -> None:
    """Raises Invalid for a matcher that could never be evaluated."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            check_matchers(item, *path, index)
    elif isinstance(value, dict):
        if required and not value:
            raise Invalid("give a value, or a matcher such as {$any: true}", *path)
        if required or is_matcher(value):
            check_operators(value, *path)
        for name, item in value.items():
            if name != "$literal":
                check_matchers(item, *path, name)


def check_operators(matcher: dict[str, Any], *path: str | int) -> None:
    for name, argument in matcher.items():
        if name not in _ARGUMENTS:
            raise Invalid(f"'{name}' is not a matcher; {suggestion(name, OPERATORS)}", *path, name)
        wanted, fits = _ARGUMENTS[name]
        if not is_template(argument) and not fits(argument):
            raise Invalid(f"{name} takes {wanted}", *path, name)
        if not is_template(argument) and name == "$regex":
            check_regex(argument, *path, name)


def check_regex(pattern: str, *path: str | int) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise Invalid(f"'{pattern}' is not a regular expression: {error}", *path) from None


def satisfies(name: str, argument: Any, value: Any) -> bool:
    """For a value that is present, and any operator but $unordered and $literal."""
    kind = json_type(value)
    if name == "$regex":
        return kind == "string" and re.search(str(argument), value) is not None
    if name == "$type":
        return bool(kind == argument or (argument == "integer" and kind == "number" and value % 1 == 0))
    if name in BOUNDS:
        return kind == json_type(argument) == "number" and bool(BOUNDS[name](value, argument))
    return name == "$any"
