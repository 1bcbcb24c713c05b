"""Credentials in headers, metadata and URLs, which are secret without being declared."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_plus

import msgspec

from harness.matching.json import encode
from harness.model.result import Deviation

_NAME = re.compile(
    r"(?:proxy-)?authorization|(?:set-)?cookie|password"
    r"|(?:.*-)?(?:api-?(?:key|token|secret)|(?:auth|access|refresh|id|security|private|session|vault|job)-?token"
    r"|(?:client|shared|admin|webhook)-?secret|(?:subscription|functions|access|secret|license|auth|master)-key)"
    r"|x-(?:.*-)?(?:token|secret)|x-honeycomb-team"
)
_USER = re.compile(r"://([^\s/:@]*):([^\s/]*)@")
_HOLDERS = ("headers", "metadata", "query", "form")
_CONTENT = ("body", "body_contains", "message", "messages", "message_contains")
_COOKIE = re.compile(r"([^=;\s]+=)([^;]+)")
_FIELD = re.compile(r"(?<![^&])([^&=]+)=([^&]+)")
_SCHEME = re.compile(r"[A-Za-z][\w-]* +(?=\S)")
# Anything shorter is masked only where it stands, since it could be any word of a log.
_SHORTEST = 6


def as_data(part: Any) -> Any:
    return msgspec.to_builtins(part, builtin_types=[Decimal], enc_hook=str)


@lru_cache(1000)
def is_credential(name: str) -> bool:
    return bool(_NAME.fullmatch(name.lower().replace("_", "-")))


def _with_secret_parts(name: str, value: str, replace: Callable[[str], str]) -> str:
    """A cookie's name and attributes, and the scheme of an authorization, are not secret."""
    if name.lower().endswith("cookie") and "=" in value:
        count = 1 if name.lower() == "set-cookie" else 0
        return _COOKIE.sub(lambda cookie: cookie[1] + replace(cookie[2]), value, count=count)
    scheme = _SCHEME.match(value) if name.lower().endswith("authorization") else None
    return scheme[0] + replace(value[scheme.end() :]) if scheme else replace(value)


def _says_form(headers: Any) -> bool:
    kinds = (
        (str(v) for name, v in headers.items() if name.lower() == "content-type") if isinstance(headers, dict) else ()
    )
    return any("x-www-form-urlencoded" in kind.lower() for kind in kinds)


def _inside(secret: str, value: str) -> Iterator[str]:
    yield from (secret, unquote(secret), secret.strip('"'))
    if value[:6].lower() == "basic ":
        with suppress(ValueError):
            user, _, password = b64decode(secret).decode().partition(":")
            yield password or user


class Credentials:
    """Those that a run has seen. A body or a log may echo one, so each is masked everywhere."""

    def __init__(self) -> None:
        self.learned: set[str] = set()

    def _learn(self, name: str, value: str) -> None:
        def note(secret: str) -> str:
            self.learned.update(part for part in _inside(secret, value) if len(part) >= _SHORTEST)
            return secret

        _with_secret_parts(name, value, note)

    def learn_named(self, values: Mapping[str, Sequence[str]]) -> None:
        for name in filter(is_credential, values):
            for value in values[name]:
                self._learn(name, value)

    def learn_request(self, url: str, headers: Iterable[tuple[str, str]] = ()) -> None:
        for user, password in _USER.findall(url) if "@" in url else ():
            self._learn("password", password or user)
        for name, value in (*headers, *(parse_qsl(url.partition("?")[2]) if "?" in url else ())):
            if is_credential(name):
                self._learn(name, value)

    def masked(self, name: str, value: Any, mask: Callable[[str], str]) -> Any:
        """A matcher stays as it is, or a red check of a cookie's attributes could not be read."""
        if isinstance(value, list | tuple):
            return [self.masked(name, item, mask) for item in value]
        if not isinstance(value, str):
            return value
        self._learn(name, value)
        return _with_secret_parts(name, value, mask)

    def _masked_field(self, name: str, written: str, mask: Callable[[str], str]) -> str:
        return f"{name}={self.masked(name, unquote_plus(written), mask) if is_credential(name) else written}"

    def masked_within(self, data: Any, mask: Callable[[str], str]) -> Any:
        """A request, a response or an expectation, with its credentials masked where they stand."""
        if isinstance(data, list | tuple):
            return [self.masked_within(item, mask) for item in data]
        if not isinstance(data, dict):
            return data
        clean = dict(data)
        if isinstance(data.get("text"), str) and _says_form(data.get("headers")):
            clean["text"] = _FIELD.sub(lambda field: self._masked_field(field[1], field[2], mask), data["text"])
        for key, item in data.items():
            if key in _HOLDERS and isinstance(item, dict):
                clean[key] = {
                    name: self.masked(name, v, mask) if is_credential(name) else v for name, v in item.items()
                }
            elif isinstance(item, dict | list | tuple) and key not in _CONTENT:
                clean[key] = self.masked_within(item, mask)
            elif key in ("url", "path", "http_target") and isinstance(item, str):
                self.learn_request(item)
        return clean

    def masked_deviations(self, found: Sequence[Deviation], mask: Callable[[str], str]) -> list[Deviation]:
        """One message may quote another, so the values of each are replaced in all."""
        quoted: dict[str, str] = {}

        def masked(one: Deviation, value: Any) -> Any:
            *_, holder, name = "", "", *one.field.split(".")
            if holder not in _HOLDERS or not is_credential(name):
                return value
            for text in (text for text in (value if isinstance(value, list | tuple) else [value]) if type(text) is str):
                quoted[encode(text).decode()] = encode(self.masked(name, text, mask)).decode()
            return self.masked(name, value, mask)

        def cleaned(message: str) -> str:
            for text, masked_text in quoted.items():
                message = message.replace(text, masked_text)
            return message

        sides = [(masked(one, one.expected), masked(one, one.actual)) for one in found]
        return [Deviation(one.field, *both, cleaned(one.message)) for one, both in zip(found, sides, strict=True)]
