"""Keeps secrets out of what is printed or stored. Equal values get equal masks, so evidence can be judged again."""

import hmac
import json
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from msgspec import Struct
from msgspec.structs import replace

from harness.model.errors import Refused

T = TypeVar("T")
# These hold the harness's own words, which a short secret such as "pass" must not spoil.
_VOCABULARY = frozenset(
    ("status", "kind", "policy", "phase", "broken", "counts", "marks", "id", "emitted", "test_ids", "scenario")
)
_SHORTEST_CUT = 80
_PIECE = 10
_SHORTEST_PART = 6


def _spellings(secret: str) -> set[str]:
    escaped = {json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    twice = {json.dumps(form, ensure_ascii=False)[1:-1] for form in escaped}
    slashes = {form.replace("/", "\\/") for form in escaped}
    return {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), *escaped, *twice, *slashes}


def _shared_start(one: str, other: str) -> str:
    return os.path.commonprefix([one, other])  # noqa: RUF071 - by character is what is wanted


class Masker:
    def __init__(self, key: str, secrets: Iterable[str] = ()) -> None:
        self.key = key
        self.secrets = frozenset(filter(None, secrets))
        # A log may show the lines of a key file one at a time.
        lines = {line.strip() for secret in self.secrets for line in secret.splitlines()}
        parts = self.secrets | {line for line in lines if len(line) >= _SHORTEST_PART}
        self._masks = {form: self.mask(secret) for secret in sorted(parts) for form in _spellings(secret)}
        self._longest_first = sorted(self._masks, key=len, reverse=True)

    @classmethod
    def random(cls, secrets: Iterable[str]) -> "Masker":
        return cls(os.urandom(16).hex(), secrets)

    @contextmanager
    def refusals(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            raise Refused(
                *(problem._replace(message=self.text(problem.message)) for problem in refusal.problems)
            ) from None

    def including(self, secrets: Iterable[str]) -> "Masker":
        more = set(secrets) - self.secrets
        return Masker(self.key, self.secrets | more) if more else self

    def mask(self, secret: str) -> str:
        return f"***{hmac.digest(self.key.encode(), secret.encode(errors='replace'), 'sha256').hex()[:8]}***"

    @staticmethod
    def blanked(masked: bytes) -> bytes:
        """Without what makes the masks of one run differ from those of another."""
        return re.sub(rb"\*{3}[0-9a-f]{8}\*{3}", b"***", masked)

    def text(self, text: str) -> str:
        if present := [form for form in self._longest_first if form in text]:
            text = re.sub("|".join(map(re.escape, present)), lambda found: self._masks[found[0]], text)
        return self._without_pieces(text) if len(text) >= _SHORTEST_CUT and self._pieces else text

    @cached_property
    def _pieces(self) -> dict[str, tuple[str, int]]:
        return {
            form[at : at + _PIECE]: (form, at)
            for form in self._masks
            for at in range(0, len(form) - _PIECE + 1, _PIECE)
        }

    def _without_pieces(self, text: str) -> str:
        """A long text is shown by its start or its end, and the cut may fall inside a secret."""
        kept, done = [], 0
        for index in range(len(text) - _PIECE + 1):
            if index >= done and (found := self._pieces.get(text[index : index + _PIECE])):
                form, at = found
                before = len(_shared_start(text[max(done, index - at) : index][::-1], form[:at][::-1]))
                after = len(_shared_start(text[index : index + len(form)], form[at:]))
                kept.append(f"{text[done : index - before]}***")
                done = index + after
        return "".join([*kept, text[done:]])

    def within(self, value: T) -> T:
        """Any part of a result, with all of its text masked."""
        return self._within(value) if self._masks else value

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
        return self._masks.get(str(value), value) if type(value) is int else value

    def _stored_mask(self, form: str, path: Path) -> bytes:
        """Digits stand in for digits in JSON, where they may be part of a number."""
        mask = self._masks[form]
        return (f"9{int(mask.strip('*'), 16)}" if form.isdigit() and "json" in path.suffix else mask).encode()

    def scrub(self, path: Path) -> None:
        if not self._masks or path.is_symlink() or not path.is_file() or not path.stat().st_size:
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            present = [form for form in map(os.fsencode, self._longest_first) if content.find(form) >= 0]
            if not present:
                return
            partial, done = path.with_name(f"{path.name}.partial"), 0
            with partial.open("wb") as clean:
                for start, end in map(re.Match.span, re.finditer(b"|".join(map(re.escape, present)), content)):
                    clean.write(content[done:start] + self._stored_mask(os.fsdecode(content[start:end]), path))
                    done = end
                file.seek(done)
                clean.writelines(iter(lambda: file.read(1 << 20), b""))
        partial.replace(path)
