"""The matchers that can stand in place of an expected value."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from harness.model.base import Invalid
from harness.model.errors import suggestion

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


def check_matchers(value: Any, *path: str | int, required: bool = False) -> None:
    """Raises Invalid for a matcher that could never be evaluated."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            check_matchers(item, *path, index)
    elif isinstance(value, dict):
        if required and not value:
            raise Invalid("give a value, or a matcher such as {$any: true}", *path)
        if required or is_matcher(value):
            for name, argument in value.items():
                _check_operator(name, argument, (*path, name))
        for name, item in value.items():
            check_matchers(item, *path, name)


def _check_operator(name: str, argument: Any, path: tuple[str | int, ...]) -> None:
    if name not in _ARGUMENTS:
        raise Invalid(f"'{name}' is not a matcher; {suggestion(name, OPERATORS)}", *path)
    wanted, fits = _ARGUMENTS[name]
    if not fits(argument) and not (isinstance(argument, str) and "{{" in argument):
        raise Invalid(f"{name} takes {wanted}", *path)
    if name == "$regex":
        check_regex(argument, *path)


def check_regex(pattern: str, *path: str | int) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise Invalid(f"'{pattern}' is not a regular expression: {error}", *path) from None


def satisfies(name: str, argument: Any, value: Any) -> bool:
    """For a value that is present, and any operator but $unordered."""
    kind = json_type(value)
    if name == "$regex":
        return kind == "string" and re.search(str(argument), value) is not None
    if name == "$type":
        return bool(kind == argument or (argument == "integer" and kind == "number" and value % 1 == 0))
    if name in BOUNDS:
        return kind == json_type(argument) == "number" and bool(BOUNDS[name](value, argument))
    return name == "$any"
