"""Values that one step takes from its response or from a call, and later steps use."""

import re
from typing import Any

from msgspec import UNSET

from harness.matching.json import as_text
from harness.matching.paths import is_query, selected
from harness.matching.patterns import search
from harness.model.resources import Capture, RegexCapture
from harness.protocols.calls import Observed

_PATH_PART = re.compile(r"""\[(-?\d+)\]|\[["'](.*?)["']\]|\.?([^.\[]+)""")


def reads_body(capture: Capture) -> bool:
    return isinstance(capture, RegexCapture) or capture.startswith(("$", "text"))


def lacking(capture: Capture) -> str:
    return f"nothing that matches {capture.regex}" if isinstance(capture, RegexCapture) else f"nothing at {capture}"


def captured(capture: Capture, seen: Observed) -> Any:
    """`$` starts at the body or message; any other path at the response itself. UNSET if it is not there."""
    if isinstance(capture, RegexCapture):
        return _found_in(capture, seen)
    if capture == "text":
        return getattr(seen, "text", UNSET)
    if is_query(capture):
        found = [] if seen.payload is UNSET else selected(capture, seen.payload)
        return found[0] if len(found) == 1 else found or UNSET
    return _at_path(capture, seen)


def _found_in(capture: RegexCapture, seen: Observed) -> Any:
    text = getattr(seen, "text", None)
    source = captured(capture.within, seen) if capture.within else seen.payload if text is None else text
    found = None if source is UNSET else search(capture.regex, as_text(source))
    value = found and found[1 if found.re.groups else 0]
    return UNSET if value is None else value


def _at_path(path: str, seen: Observed) -> Any:
    value = seen.payload if path.startswith("$") else seen.describe()
    is_multimap = path.startswith(("headers", "metadata", "query"))
    for index, quoted, name in _PATH_PART.findall(path.removeprefix("$")):
        key = (quoted or name).lower() if path.startswith(("headers", "metadata")) else quoted or name
        if index and isinstance(value, list) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        elif not index and isinstance(value, dict):
            value = value.get(
                key, value.get(re.sub("(?=[A-Z])", "_", key).lower(), UNSET) if hasattr(seen, "raw") else UNSET
            )
        else:
            return UNSET
    return value[0] if is_multimap and isinstance(value, list) else value
