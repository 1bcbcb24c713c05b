"""Sandboxed Jinja, rendered for a whole batch of events in one call."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from harness.model.base import Invalid
from harness.model.errors import RunError, suggestion
from harness.model.workload import FILLED_IN, Emit

Columns = dict[str, Sequence[Any]]
EVENT_NAMES = (*FILLED_IN, "now")
_JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
_ALONE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_SEPARATOR = os.urandom(8).hex()


def _is_template(value: Any) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


@cache
def _names_in(text: str) -> tuple[str, ...]:
    try:
        return tuple(sorted(meta.find_undeclared_variables(_JINJA.parse(text)) - {"env", *_JINJA.globals}))
    except TemplateError as error:
        raise Invalid(f"'{text}' is not a template: {error}") from None


@cache
def _looped(text: str) -> Template:
    return _JINJA.from_string(
        f"{{% for {', '.join((*_names_in(text), '_'))} in _events %}}{text}{_SEPARATOR}{{% endfor %}}"
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif _is_template(value):
        yield value


def _check(value: Any, known: Collection[str]) -> None:
    for text in _texts(value):
        for name in _names_in(text):
            if name not in known:
                raise Invalid(f"'{name}' in '{text}' is undefined; {suggestion(name, [*known, 'env'])}")


def check_emit(emit: Emit) -> None:
    """A field's template knows the event's own names. Any other also knows its fields."""
    to = emit.to
    _check(emit.fields, EVENT_NAMES)
    request = [to.http.url, to.http.body, to.http.headers] if to.http else []
    _check([emit.expect, to.line, to.exec and to.exec.line, *request], (*EVENT_NAMES, *emit.fields))


def render(value: Any, columns: Columns, env: Mapping[str, str]) -> Sequence[Any]:
    """`value` for each event. A name that stands alone keeps its type."""
    count = len(columns["seq"])
    if not any(_texts(value)):
        return [value] * count
    if isinstance(value, dict):
        parts = zip(*(render(item, columns, env) for item in value.values()), strict=True)
        return [dict(zip(value, items, strict=True)) for items in parts]
    if isinstance(value, list | tuple):
        return list(map(list, zip(*(render(item, columns, env) for item in value), strict=True)))
    if (alone := _ALONE.fullmatch(value)) and alone[1] in columns:
        return columns[alone[1]]
    try:
        _check(value, columns)
        used = [columns[name] for name in _names_in(value)]
        return _looped(value).render(_events=zip(*used, range(count), strict=True), env=env).split(_SEPARATOR)[:-1]
    except (TemplateError, ArithmeticError, TypeError, ValueError) as error:
        raise RunError(f"the template '{value}' failed: {error}") from None


def render_once(text: str, env: Mapping[str, str]) -> str:
    """For text that belongs to no event, such as an address."""
    return str(render(text, {"seq": [0]}, env)[0])
