"""A document as it is loaded: plain data, with every reference followed. Each `at` is a file and line."""

import re
from dataclasses import dataclass
from typing import Any

# JSON Schema 2020-12. A reference such as #/$defs/3 stands for that one of the `schemas` of its Api.
Schema = dict[str, Any]


@dataclass(frozen=True)
class Parameter:
    """Also a response's header. `holder` is path, query, headers or cookies."""

    name: str
    holder: str
    required: bool
    style: str
    explode: bool
    is_json: bool
    schema: Schema
    at: str


@dataclass(frozen=True)
class Media:
    """`separators` are those of a form's lists that come as one field."""

    schema: Schema
    separators: dict[str, str]


@dataclass(frozen=True)
class Shape:
    """What a request or a response must be. `content` goes by media type or range."""

    parameters: tuple[Parameter, ...]
    content: dict[str, Media]
    needs_body: bool
    at: str


@dataclass(frozen=True)
class Operation:
    """`route` matches a whole path, and has a group for each of `names`."""

    method: str
    path: str
    bases: tuple[str, ...]
    route: re.Pattern[str]
    names: tuple[str, ...]
    request: Shape
    responses: dict[str, Shape]
    at: str

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


@dataclass(frozen=True)
class Api:
    """`operations` are in the order in which they are tried. `remarks` say what cannot be checked."""

    file: str
    operations: tuple[Operation, ...]
    schemas: list[Schema]
    remarks: tuple[str, ...]


SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


def media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()
