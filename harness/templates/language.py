"""What a template uses, and what it inserts. One that only inserts names never needs Jinja."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from harness.model.base import Invalid
from harness.model.errors import suggestion

Values = Mapping[str, Any]
STEP_NAMES = ("unique", "now", "uuid")
FIXTURE_NAMES = ("request", "now", "uuid")

_DOTTED_NAME = re.compile(r"\{\{ *((?!(?i:true|false|none|not|self)\b)[A-Za-z]\w*(?:\.[A-Za-z]\w*)*) *\}\}", re.ASCII)


class Uses(NamedTuple):
    """`variables` are all that it reads of `env`, and `required` those for which it has no default."""

    names: frozenset[str]
    variables: frozenset[str]
    required: frozenset[str]
    is_one_expression: bool


class Inserted(NamedTuple):
    """`as_written` where it comes from `env` alone. `last_filter` may have escaped it already."""

    value: Any
    as_written: bool
    last_filter: str = ""


def has_syntax(text: str) -> bool:
    return "{{" in text or "{%" in text


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def new_uuid() -> str:
    from uuid import uuid4

    return str(uuid4())


def new_unique() -> str:
    return f"u{os.urandom(8).hex()[1:]}"


@cache
def dotted_parts(source: str) -> list[str] | None:
    """Text and dotted names in turn, if there is nothing else."""
    parts = _DOTTED_NAME.split(source)
    needs_jinja = any(has_syntax(text) for text in parts[::2]) or any(text.endswith("{") for text in parts[:-1:2])
    return None if needs_jinja else parts


@cache
def uses(source: str) -> Uses:
    """Raises Invalid for text that is not a template."""
    if (parts := dotted_parts(source)) is None:
        from harness.templates import jinja

        return jinja.uses(source)
    paths = [name.split(".") for name in parts[1::2]]
    variables = frozenset(path[1] for path in paths if path[0] == "env" and path[1:])
    return Uses(frozenset(path[0] for path in paths) - {"env"}, variables, variables, parts[::2] == ["", ""])


def look_up(dotted: str, values: Values) -> Any:
    value: Any = values
    for key in dotted.split("."):
        known = value if isinstance(value, Mapping) else {}
        if key not in known:
            raise Invalid(f"'{dotted}' is undefined; {suggestion(key, known)}")
        value = known[key]
    if callable(value):
        raise Invalid(f"'{dotted}' is a function; write {dotted}()")
    return value


def pieces(source: str, values: Values) -> Iterator[str | Inserted]:
    """The template's own text, and what it inserts, in turn."""
    if (parts := dotted_parts(source)) is None:
        from harness.templates import jinja

        yield from jinja.pieces(source, values)
        return
    for index, part in enumerate(parts):
        if index % 2:
            yield Inserted(look_up(part, values), part.startswith("env."))
        elif part:
            yield part
