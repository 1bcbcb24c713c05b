"""Keeps secrets out of what is printed or stored. Equal values get equal masks, so evidence can be judged again."""

import hmac
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from harness.matching.json import encode
from harness.model.errors import Refused
from harness.store.finder import Finder, Span
from harness.store.spellings import in_base64

T = TypeVar("T")

# These hold the harness's own words, which a short secret such as "pass" must not spoil.
_VOCABULARY = frozenset(
    ("status", "kind", "policy", "phase", "broken", "counts", "marks", "id", "emitted", "test_ids", "scenario")
)
_SHORTEST_CUT = 80
_SHORTEST_PART = 6
# So many short secrets are also found where an encoder has escaped their letters.
_FEW, _SHORT = 20, 100
_URL_PASSWORD = re.compile(rb"://[^\s/:@\"'<>]*:((?!\*\*\*)[^\s/@\"'<>]{1,300})@")


class Masker:
    """It also masks the password of any URL, in all but rows."""

    def __init__(self, key: str, secrets: Iterable[str] = (), declared: Iterable[str] | None = None) -> None:
        self.key = key
        self.secrets = frozenset(filter(None, secrets))
        self._declared = self.secrets if declared is None else frozenset(declared)

    @classmethod
    def random(cls, secrets: Iterable[str]) -> "Masker":
        return cls(os.urandom(16).hex(), secrets)

    @cached_property
    def _finder(self) -> Finder:
        # A log may show the lines of a key file one at a time.
        lines = {line.strip() for secret in self.secrets for line in secret.splitlines()}
        parts = sorted(self.secrets | {line for line in lines if len(line) >= _SHORTEST_PART})
        forms = {form: secret for secret in sorted(self.secrets) for form in in_base64(secret)}
        short = sorted(secret for secret in self._declared if len(secret) < _SHORT)
        return Finder(forms | {part: part for part in parts}, frozenset(short[:_FEW]))

    @contextmanager
    def refusals(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            problems = (problem._replace(message=self.text(problem.message)) for problem in refusal.problems)
            raise Refused(*problems) from None

    def including(self, secrets: Iterable[str]) -> "Masker":
        more = set(secrets) - self.secrets
        return Masker(self.key, self.secrets | more, self._declared) if more else self

    def mask(self, secret: str) -> str:
        return f"***{hmac.digest(self.key.encode(), secret.encode(errors='replace'), 'sha256').hex()[:8]}***"

    @staticmethod
    def blanked(masked: bytes) -> bytes:
        """Without what makes the masks of one run differ from those of another."""
        return re.sub(rb"\*{3}[0-9a-f]{8}\*{3}", b"***", masked)

    def spans(self, content: bytes, *, urls: bool = True, cuts: bool = False) -> list[Span]:
        """In order. Those that overlap are one, and an unnamed one is a piece of a secret."""
        found = list(self._finder.spans(content)) if self.secrets else []
        found += self._finder.cut_spans(content) if self.secrets and cuts else ()
        found += ((*url.span(1), os.fsdecode(url[1])) for url in _URL_PASSWORD.finditer(content)) if urls else ()
        merged: list[Span] = []
        for start, end, secret in sorted(found, key=lambda span: (span[0], -span[1], not span[2])):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1]), merged[-1][2]
            else:
                merged.append((start, end, secret))
        return merged

    def replaced(self, content: bytes, spans: list[Span], mask: Callable[[str], str] | None = None) -> bytes:
        pieces, done = list[bytes](), 0
        for start, end, secret in spans:
            pieces += content[done:start], (mask or self.mask)(secret).encode() if secret else b"***"
            done = end
        return b"".join([*pieces, content[done:]])

    def text(self, text: str) -> str:
        content = text.encode(errors="surrogatepass")
        spans = self.spans(content, cuts=len(text) >= _SHORTEST_CUT)
        return self.replaced(content, spans).decode(errors="replace") if spans else text

    def within(self, value: T) -> T:
        """Any part of a result, with all of its text masked."""
        return self._within(value) if self.secrets or _URL_PASSWORD.search(encode(value)) else value

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Struct):
            fields = {name: getattr(value, name) for name in value.__struct_fields__ if name not in _VOCABULARY}
            # A struct's own numbers are counts and lines.
            data = {
                name: item for name, item in fields.items() if type(item) is not int or name in ("expected", "actual")
            }
            return replace(value, **{name: self._within(item) for name, item in data.items()})
        if isinstance(value, dict):
            return {self._within(key): self._within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._within, value))
        return self.mask(str(value)) if type(value) is int and str(value) in self.secrets else value
