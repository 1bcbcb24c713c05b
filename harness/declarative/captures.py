"""Values that one step takes from its response, and later steps use."""

import re
import shlex
from typing import Any
from urllib.parse import quote

from msgspec import UNSET, Struct
from msgspec.structs import replace

from harness.load.references import CAPTURED_NAME
from harness.matching.json import encode
from harness.protocols.journal import Observed

_PATH_PART = re.compile(r"""\[(-?\d+)\]|\[["'](.*?)["']\]|\.?([^.\[]+)""")


def captured(path: str, response: Observed) -> Any:
    """`$` starts at the body or message; any other path at the response itself. UNSET if it is not there."""
    value = response.payload if path.startswith("$") else response.describe()
    is_multimap = path.startswith(("headers", "metadata"))
    if path == "text":
        return getattr(response, "text", UNSET)
    for index, quoted, name in _PATH_PART.findall(path.removeprefix("$")):
        key = (quoted or name).lower() if is_multimap else quoted or name
        if index and isinstance(value, list) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        elif not index and isinstance(value, dict):
            value = value.get(
                key, value.get(re.sub("(?=[A-Z])", "_", key).lower(), UNSET) if hasattr(response, "raw") else UNSET
            )
        else:
            return UNSET
    return value[0] if is_multimap and isinstance(value, list) else value


def filled(part: Any, values: dict[str, Any], field: str = "", *, in_data: bool = False) -> Any:
    """A copy with each `{{ name }}` replaced, escaped for where it stands. Alone inside data, it keeps its type."""
    if isinstance(part, Struct):
        return replace(part, **{name: filled(getattr(part, name), values, name) for name in part.__struct_fields__})
    is_data = in_data or field.startswith(("body", "message"))
    if isinstance(part, dict):
        return {
            filled(key, values): filled(
                item, values, key if key == "$regex" else "", in_data=is_data or key.startswith("$")
            )
            for key, item in part.items()
        }
    if isinstance(part, list | tuple):
        return type(part)(filled(item, values, in_data=is_data) for item in part)
    if not isinstance(part, str):
        return part
    if in_data and field != "$regex" and (alone := CAPTURED_NAME.fullmatch(part)) and alone[1] in values:
        return values[alone[1]]
    return CAPTURED_NAME.sub(
        lambda m: _escaped(values[m[1]], field, part[: m.start()]) if m[1] in values else m[0], part
    )


def _escaped(value: Any, field: str, before: str) -> str:
    text = value if isinstance(value, str) else encode(value).decode()
    if field in ("url", "path"):
        # With no path before it, the value is itself a URL or a path, such as a Location header.
        return quote(text, safe="") if "/" in before.rpartition("://")[2] or "?" in before else text
    if field.startswith("body"):
        in_string = len(re.findall(r'(?<!\\)"', before)) % 2
        return encode(text).decode()[1:-1] if in_string else encode(value).decode()
    if field == "$regex":
        return re.escape(text)
    return _for_shell(text, before) if field == "command" else text


def _for_shell(text: str, before: str) -> str:
    """Steps out of any open quotes, so that the value is one literal piece of its word."""
    for opened in ("", "'", '"'):
        try:
            shlex.split(before + opened)
        except ValueError:
            continue
        return opened + shlex.quote(text) + opened
    return shlex.quote(text)
