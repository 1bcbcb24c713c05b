"""Exact JSON: `1` is `1.0`, and integers are exact at any size."""

import re
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, InvalidOperation
from typing import Any

import msgspec

MAX_DIGITS = 4000
MAX_DEPTH = 128
_EXACTLY = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)
_STRING = re.compile(rb'"[^"]*"')
_AS_BRACES = bytes.maketrans(b"[]", b"{}")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)


def exact_number(text: str) -> float | int | Decimal:
    """A float only if its shortest spelling has just this value."""
    number = float(text)
    if repr(number) == text and not number.is_integer():
        return number
    try:
        exact = Decimal(text)
    except InvalidOperation:
        raise ValueError("number out of range") from None
    if exact.adjusted() < MAX_DIGITS and exact == exact.to_integral_value():
        return int(exact)
    return number if Decimal(repr(number)) == exact else exact.normalize(_EXACTLY)


def same_number(expected: Any, actual: Any) -> bool:
    """A double's shortest spelling stands for that double, however many digits the other side prints of it."""
    if isinstance(expected, float):
        return expected == actual if isinstance(actual, int) else expected == float(actual)
    return bool(expected == (Decimal(repr(actual)) if isinstance(actual, float) else actual))


def is_too_deep(content: bytes) -> bool:
    if len(content) <= 2 * MAX_DEPTH or content.count(b"{") + content.count(b"[") <= MAX_DEPTH:
        return False
    marks = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_AS_BRACES, _NOT_STRUCTURE)
    braces = _STRING.sub(b"", marks.replace(b'""', b""))
    for _ in range(MAX_DEPTH):
        # Each pass takes the innermost level away.
        if len(braces) == len(braces := braces.replace(b"{}", b"")):
            break
    return b"{}" in braces or b"{" * MAX_DEPTH in braces


def decode_received(text: str) -> Any:
    if is_too_deep(content := text.encode(errors="surrogatepass")):
        raise msgspec.DecodeError(f"it is nested more than {MAX_DEPTH} deep")
    return decode(content)


decode = msgspec.json.Decoder(float_hook=exact_number).decode
decode_object = msgspec.json.Decoder(dict[str, Any], float_hook=exact_number).decode
# The hook is for a Template, which is text.
encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode
canonical = msgspec.json.Encoder(decimal_format="number", order="sorted")


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def pretty(value: Any) -> bytes:
    return msgspec.json.format(encode(value), indent=2)


def brief(value: Any, limit: int = 200) -> str:
    """A value for a message."""
    if value is msgspec.UNSET:
        return "nothing"
    text = encode(value).decode()
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text)} characters)"


def bounded(value: Any, limit: int = 500) -> Any:
    """A value for a result: itself, or its start if it is large."""
    if value is msgspec.UNSET:
        return None
    return value if len(encode(value)) <= limit else brief(value, limit)
