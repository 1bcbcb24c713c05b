"""HTML and XML in which text stays text."""

from collections.abc import Iterable
from html import escape

from harness.report.columns import printable


class Markup(str):
    """Already escaped."""

    __slots__ = ()


Child = str | None | Iterable["Child"]


def joined(child: Child) -> Markup:
    if child is None or isinstance(child, Markup):
        return child or Markup()
    return Markup(escape(printable(child), quote=False) if isinstance(child, str) else "".join(map(joined, child)))


def tag(name: str, /, *children: Child, **attributes: object) -> Markup:
    """An attribute that is None is left out, and `class_` is `class`."""
    given = (
        f' {key.rstrip("_")}="{escape(printable(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{''.join(given)}>{joined(children)}</{name}>")
