"""The ways in which encoders write a secret."""

import os
import re
from base64 import b64encode
from functools import cache

_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_SHORTEST_BASE64 = 8
# JSON inside JSON inside JSON has seven backslashes before a quote.
_BACKSLASHES = r"\\{1,8}"
LONGEST_SPELLING = 48


@cache
def _character(character: str) -> bytes:
    """Plain, escaped as in JSON, C or a URL, once or more and in either case, or as an entity of HTML."""
    raw, number = os.fsencode(character), ord(character)
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    coded = [
        "".join(f"{_BACKSLASHES}u{unit}" for unit in units),
        "".join(f"(?:%(?:25)?|{_BACKSLASHES}x){byte:02x}" for byte in raw),
        f"{_BACKSLASHES}(?:u\\{{{number:x}\\}}|U{number:08x}|x{number:02x})",
        f"&#(?:0{{0,3}}{number}|x0{{0,3}}{number:x});",
        *([f"&{_ENTITIES[character]};"] if character in _ENTITIES else []),
    ]
    plain = re.escape(raw)
    if character in _SHORT_ESCAPES:
        plain += f"|{_BACKSLASHES}{_SHORT_ESCAPES[character]}".encode()
    elif character == " ":
        plain += rb"|\+"
    elif character == "\\":
        plain = rb"\\{1,8}"
    elif character in "\"'/":
        plain = rb"\\{0,7}" + plain
    return b"(?:(?i:%b)|%b)" % ("|".join(coded).encode(), plain)


def any_spelling(form: str) -> re.Pattern[bytes]:
    return re.compile(b"".join(map(_character, form)))


def in_base64(secret: str) -> set[str]:
    """It may begin at any of three places within a group. Characters that also hold its neighbours are left out."""
    raw, forms = os.fsencode(secret), {b64encode(os.fsencode(secret)).decode()}
    for before in range(3):
        whole = b64encode(bytes(before) + raw).decode()
        forms.add(whole[(before * 8 + 5) // 6 : (before + len(raw)) * 8 // 6])
    forms |= {form.replace("+", "-").replace("/", "_") for form in forms}
    return {form for form in forms if len(form) >= _SHORTEST_BASE64}
