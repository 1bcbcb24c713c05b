"""Keeps secrets out of what is printed or stored. Equal values get equal masks, so evidence can be judged again."""

import hmac
import json
import mmap
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from msgspec import Struct
from msgspec.structs import replace

T = TypeVar("T")
# These hold the harness's own words, which a short secret such as "pass" must not spoil.
_VOCABULARY = frozenset(
    ("status", "kind", "policy", "phase", "broken", "counts", "marks", "id", "test_ids", "scenario")
)
_CUT = re.compile(r"\.\.\. \(\d+ characters\)")
_SHORTEST_PART = 6


def _spellings(secret: str) -> set[str]:
    escaped = {json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    twice = {json.dumps(form, ensure_ascii=False)[1:-1] for form in escaped}
    slashes = {form.replace("/", "\\/") for form in escaped}
    return {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), *escaped, *twice, *slashes}


class Masker:
    def __init__(self, key: str, secrets: Iterable[str] = ()) -> None:
        self.key = key
        self.secrets = frozenset(filter(None, secrets))
        # A log may show the lines of a key file one at a time.
        lines = {line.strip() for secret in self.secrets for line in secret.splitlines()}
        parts = self.secrets | {line for line in lines if len(line) >= _SHORTEST_PART}
        self._masks = {form: self.mask(secret) for secret in sorted(parts) for form in _spellings(secret)}
        self._longest_first = sorted(self._masks, key=len, reverse=True)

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
        for cut in reversed(list(_CUT.finditer(text))):
            # A long value is shown by its start, which may end inside a secret.
            end = cut.start()
            starts = (n for form in self._masks for n in range(4, len(form)) if text.endswith(form[:n], 0, end))
            if length := max(starts, default=0):
                text = f"{text[: end - length]}***{text[end:]}"
        return text

    def within(self, value: T) -> T:
        """Any part of a result, with all of its text masked."""
        return self._within(value) if self._masks else value

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Struct):
            names = (name for name in value.__struct_fields__ if name not in _VOCABULARY)
            return replace(value, **{name: self._within(getattr(value, name)) for name in names})
        if isinstance(value, dict):
            return {self._within(key): self._within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._within, value))
        return self._masks.get(str(value), value) if type(value) is int and value >= 10**_SHORTEST_PART else value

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
                    clean.write(content[done:start] + self._masks[os.fsdecode(content[start:end])].encode())
                    done = end
                file.seek(done)
                clean.writelines(iter(lambda: file.read(1 << 20), b""))
        partial.replace(path)
