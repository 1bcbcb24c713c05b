"""Credentials in headers and metadata, which are secret without being declared."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.model.result import Deviation
from harness.store.masking import Masker

_CREDENTIALS = frozenset(("authorization", "proxy-authorization", "cookie", "set-cookie"))
_SHORTEST_CREDENTIAL = 6


def as_data(part: Any) -> Any:
    return msgspec.to_builtins(part, builtin_types=[Decimal], enc_hook=str)


class Redactor:
    """Masks credential headers where they stand, and learns them, since a body or a log may echo one."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._learned: set[str] = set()

    @property
    def masker(self) -> Masker:
        """With all that has been learned."""
        self._masker, self._learned = self._masker.including(self._learned), set()
        return self._masker

    def headers_in(self, data: Any) -> Any:
        if isinstance(data, list | tuple):
            return [self.headers_in(item) for item in data]
        if not isinstance(data, dict):
            return data
        clean = dict(data)
        for key, item in data.items():
            if key in ("headers", "metadata") and isinstance(item, dict):
                clean[key] = {name: self.masked(v) if name.lower() in _CREDENTIALS else v for name, v in item.items()}
            elif isinstance(item, dict | list | tuple) and key not in (
                "body",
                "body_contains",
                "message",
                "messages",
                "message_contains",
            ):
                clean[key] = self.headers_in(item)
        return clean

    def masked(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.masked(item) for item in value]
        if not isinstance(value, str):
            return value
        self._learned.update(part for part in _secret_parts(value) if len(part) >= _SHORTEST_CREDENTIAL)
        return self._masker.mask(value)

    def deviation(self, found: Deviation) -> Deviation:
        """A credential too short to be searched for may still stand in the message, in quotes."""
        message = found.message
        if re.search(rf"(headers|metadata)\.({'|'.join(_CREDENTIALS)})", message, re.IGNORECASE):
            message = re.sub(r'"([^"]*)"', lambda quoted: f'"{self._masker.mask(quoted[1])}"', message)
        if found.field.rpartition(".")[2].lower() not in _CREDENTIALS:
            return replace(found, message=message)
        return Deviation(found.field, self.masked(found.expected), self.masked(found.actual), message)


def _secret_parts(header: str) -> Iterator[str]:
    yield header
    yield header.rpartition(" ")[2] if ";" not in header else ""
    for name, value in re.findall(r"([^=; ]+)=([^;]+)", header):
        if name.lower() not in ("path", "domain", "expires", "samesite", "max-age"):
            yield value
