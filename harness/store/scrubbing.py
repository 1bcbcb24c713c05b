"""Masks the secrets in stored files."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness.store.masking import Masker
from harness.store.spellings import LONGEST_SPELLING

# Uploads of artifacts leave hidden folders out.
UNMASKED = ".unmasked"
_CHUNK_BYTES = 4 << 20


def _mask_in_json(masker: Masker, secret: str) -> str:
    """Digits stand in for digits, which may be part of a number."""
    mask = masker.mask(secret)
    return f"9{int(mask.strip('*'), 16)}" if secret.isdigit() else mask


def _masked_chunks(masker: Masker, path: Path, opener: Callable[..., Any]) -> Iterator[tuple[bytes, bool]]:
    """Each with whether it had a secret. The end of a chunk is held back, since one may begin there."""
    is_json, reach = "json" in path.suffix, LONGEST_SPELLING * max([100, *map(len, masker.secrets)])
    held = b""
    with opener(path, "rb") as file:
        while content := held + (more := file.read(_CHUNK_BYTES + reach)):
            spans = masker.spans(content, urls=not is_json or path.name.startswith("calls."))
            cut = max(0, len(content) - reach) if more else len(content)
            spans = [span for span in spans if span[0] < cut]
            cut = max([cut, *(span[1] for span in spans[-1:])])
            yield (
                masker.replaced(content[:cut], spans, partial(_mask_in_json, masker) if is_json else None),
                bool(spans),
            )
            held = content[cut:]


def _scrub(masker: Masker, path: Path) -> None:
    with path.open("rb") as file:
        opener: Callable[..., Any] = gzip.open if file.read(2) == b"\x1f\x8b" else open
    if not any(had_secret for _, had_secret in _masked_chunks(masker, path, opener)):
        return
    clean = path.with_name(f"{path.name}.partial")
    try:
        with opener(clean, "wb") as written:
            written.writelines(chunk for chunk, _ in _masked_chunks(masker, path, opener))
        clean.replace(path)
    finally:
        with suppress(OSError):
            clean.unlink()


def scrub(masker: Masker, files: Iterable[Path], directory: Path) -> list[str]:
    """A file that cannot be masked is moved where no upload takes it. Returns what to say of each such."""
    failures = []
    for path in files:
        try:
            if (masker.secrets or path.suffix in (".log", ".ndjson")) and path.is_file() and not path.is_symlink():
                _scrub(masker, path)
        except (OSError, EOFError, zlib.error) as error:
            if masker.secrets and UNMASKED not in path.parts:
                why = getattr(error, "strerror", None) or error
                failures.append(f"{path.relative_to(directory)} could not be masked ({why}); {_hide(path, directory)}")
    return failures


def _hide(path: Path, directory: Path) -> str:
    """Another user's folder cannot be moved to another parent, but it can be renamed."""
    for victim in (path, *(parent for parent in path.parents if directory in parent.parents)):
        with suppress(OSError):
            hidden = victim.rename(victim.with_name(f"{UNMASKED}-{victim.name}"))
            return f"it is now hidden from uploads, as {hidden.relative_to(directory)}"
    return "it could not be hidden either, so do not share it"
