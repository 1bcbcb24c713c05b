"""Server-sent events, as the HTML standard reads a stream of them."""

import re
from collections.abc import Iterator

_LINE_END = re.compile(r"\r\n|\r|\n")


def events_in(stream: bytes) -> Iterator[dict[str, str]]:
    """Only those that are complete."""
    *lines, _ = _LINE_END.split(stream.decode("utf-8-sig", "replace"))
    kind, data, last_id = "", list[str](), dict[str, str]()
    for line in lines:
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            if data:
                yield {"event": kind or "message", "data": "\n".join(data), **last_id}
            kind, data = "", []
        elif name == "event":
            kind = value
        elif name == "data":
            data.append(value)
        elif name == "id" and "\0" not in value:
            last_id = {"id": value}
