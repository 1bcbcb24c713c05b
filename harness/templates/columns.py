"""Fills a template in for a whole batch of events. Their fields are inserted as they are written."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from harness.matching.operators import as_argument
from harness.model.template import Template, templates_in
from harness.templates.language import Values, dotted_parts, look_up, uses

Columns = dict[str, Sequence[Any]]


def for_each(value: Any, columns: Columns, shared: Values) -> Sequence[Any]:
    """`value` for each event. `shared` has the names that are the same for all."""
    count = len(columns["seq"])
    if isinstance(value, Template):
        return _rendered(value, columns, shared, count)
    if not templates_in(value):
        return [value] * count
    if isinstance(value, dict):
        keys = zip(*(for_each(key, columns, shared) for key in value), strict=True)
        items = zip(*(_entry(key, item, columns, shared) for key, item in value.items()), strict=True)
        return list(map(dict, map(zip, keys, items)))
    return list(map(list, zip(*(for_each(item, columns, shared) for item in value), strict=True)))


def _entry(key: str, item: Any, columns: Columns, shared: Values) -> Sequence[Any]:
    values = for_each(item, columns, shared)
    return [as_argument(key, value) for value in values] if key[:1] == "$" and isinstance(item, Template) else values


def _rendered(template: Template, columns: Columns, shared: Values, count: int) -> Sequence[Any]:
    typed, parts = template.becomes != "text" and uses(template).is_one_expression, dotted_parts(template)
    if parts is None or any("." in name and name.partition(".")[0] in columns for name in parts[1::2]):
        from harness.templates import jinja

        used = {name: columns[name] for name in sorted(template.names) if name in columns}
        return jinja.for_each(template, used, count, shared, typed=typed)
    inserted = [columns[name] if name in columns else [look_up(name, shared)] * count for name in parts[1::2]]
    if typed:
        return inserted[0]
    form = "%s".join(text.replace("%", "%%") for text in parts[::2])
    return list(map(form.__mod__, zip(*inserted, strict=True) if inserted else repeat((), count)))
