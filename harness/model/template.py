"""Text of a user's file that is filled in later. Any other text is final, whatever braces it holds."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

# Text; data, which keeps its type; expected data, in which no value may turn into a matcher; or a field's own parser.
Becomes = Literal["text", "data", "expected"] | Callable[[str], Any]


class Template(str):
    """It may stand in a field of any type, so nothing can take it for a value.

    `names` leaves out `env`. `variables` are those that it reads of `env`, as they were when it was loaded.
    """

    line: int
    names: frozenset[str]
    becomes: Becomes
    per_event: bool
    variables: dict[str, str]

    @classmethod
    def of(cls, source: str, line: int, names: frozenset[str], becomes: Becomes, *, per_event: bool) -> "Template":
        template = cls(source)
        template.line, template.names, template.becomes, template.per_event = line, names, becomes, per_event
        template.variables = {}
        return template


def is_template(value: object) -> bool:
    return isinstance(value, Template)


def texts_in(part: Any) -> Iterator[str]:
    """Of a model or of data, at any depth, keys included."""
    if isinstance(part, str):
        yield part
    elif isinstance(part, Struct):
        for name in part.__struct_fields__:
            yield from texts_in(getattr(part, name))
    elif isinstance(part, dict | list | tuple):
        for item in part.items() if isinstance(part, dict) else part:
            yield from texts_in(item)


def templates_in(part: Any) -> list[Template]:
    return [text for text in texts_in(part) if isinstance(text, Template)]
