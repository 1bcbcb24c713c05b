"""Exact JSON: `1` is `1.0`, and integers are exact at any size."""

import math
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

MAX_DIGITS = 4000
NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)


def exact_number(text: str) -> float | int | Decimal:
    number = float(text)
    if math.isfinite(number) and not number.is_integer():
        return number
    try:
        exact = Decimal(text)
    except InvalidOperation:
        raise ValueError("number out of range") from None
    whole = exact.adjusted() < MAX_DIGITS and exact == exact.to_integral_value()
    return int(exact) if whole else exact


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
