"""JSONPath (RFC 9535). A path of plain names and places does without the library."""

import re
from decimal import Decimal
from functools import cache
from typing import Any

from harness.model.base import Invalid

_QUOTED_NAME = re.compile(r"""\[(?:"[^"]*"|'[^']*')\]""")
_SELECTS = re.compile(r"\[[^\]]*[?*:,]|\.\.|\.\*")


def is_query(path: str) -> bool:
    return path.startswith("$") and bool(_SELECTS.search(_QUOTED_NAME.sub(".a", path)))


@cache
def compiled(path: str) -> Any:
    import jsonpath_rfc9535

    try:
        return jsonpath_rfc9535.compile(path)
    except jsonpath_rfc9535.JSONPathError as error:
        raise Invalid(f"'{path}' is not a JSONPath: {error}") from None


def _with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_floats, value))
    return float(value) if isinstance(value, Decimal) else value


def selected(path: str, document: Any) -> list[Any]:
    """Filters know no exact decimals, but what they select is taken from the document as it came."""
    found = []
    for node in compiled(path).find(_with_floats(document)):
        found.append(document)
        for step in node.location:
            found[-1] = found[-1][step]
    return found
