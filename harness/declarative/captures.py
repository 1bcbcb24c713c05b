"""Values that one step takes from its response, and later steps use."""

import re
from typing import Any

from msgspec import UNSET

from harness.protocols.calls import Observed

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
