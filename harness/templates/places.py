"""An inserted value stays text in the place where it lands."""

import re
from collections.abc import Callable, Iterable
from typing import Literal
from urllib.parse import quote, quote_plus

from harness.matching.json import as_text, encode
from harness.templates.language import Inserted
from harness.templates.shell import script

Place = Literal["text", "url", "json", "form", "regex", "shell"]

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"', re.DOTALL)


def _in_url(inserted: Inserted, before: str) -> str:
    text = as_text(inserted.value)
    # With no path before it, the value is itself a URL or a path, such as a Location header.
    is_part = "/" in before.rpartition("://")[2] or "?" in before
    return quote(text, safe="") if is_part and inserted.last_filter != "urlencode" else text


def _in_json(inserted: Inserted, before: str) -> str:
    if '"' in _JSON_STRING.sub("", before):
        return encode(as_text(inserted.value)).decode()[1:-1]
    is_json = inserted.as_written or inserted.last_filter == "tojson"
    return as_text(inserted.value) if is_json else encode(inserted.value).decode()


def _in_form(inserted: Inserted, before: str) -> str:
    text = as_text(inserted.value)
    return text if inserted.last_filter == "urlencode" else quote_plus(text)


_ESCAPES: dict[Place, Callable[[Inserted, str], str]] = {
    "url": _in_url,
    "json": _in_json,
    "form": _in_form,
    "regex": lambda inserted, _: re.escape(as_text(inserted.value)),
}


def _settled(piece: str | Inserted, place: Place) -> str | Inserted:
    """A variable is inserted as it is written. In JSON that takes escapes, or a quote in it would end the string."""
    if isinstance(piece, str):
        return piece
    plain = place == "text" or piece.last_filter == "safe" or (piece.as_written and place != "json")
    return as_text(piece.value) if plain else piece


def joined(pieces: Iterable[str | Inserted], place: Place) -> str:
    settled = [_settled(piece, place) for piece in pieces]
    if place == "shell":
        return script(settled)
    text = ""
    for piece in settled:
        text += piece if isinstance(piece, str) else _ESCAPES[place](piece, text)
    return text
