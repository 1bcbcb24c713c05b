"""Tells the files that a standalone command wrote from a user's of the same name, by what they hold."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from harness.model.errors import Refused
from harness.store import layout as names
from harness.store.results import read_result

AUTHORITY_NAME = "Scenario Harness"


def _starts(pattern: str) -> Callable[[Path], bool]:
    def holds(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(1000).decode(errors="replace"), re.DOTALL))

    return holds


def _is_our_authority(path: Path) -> bool:
    certificate = b64decode(re.sub("-----.*-----", "", path.read_text()))
    in_own_folder = path.parent.name == names.STANDALONE_RESULTS and b"trustme" in certificate
    return AUTHORITY_NAME.encode() in certificate or in_own_folder


def _came_with_a_verdict(path: Path) -> bool:
    result = path.with_name(names.RESULT)
    return bool(read_result(result).oracle) and path.stat().st_mtime <= result.stat().st_mtime


_IS_OURS: dict[str, Callable[[Path], object]] = {
    names.RESULT: read_result,
    names.MERGED: _starts(r'\{\s*"schema_version": \d+,\s*"name": '),
    names.SUMMARY: _starts(
        "## [\N{WHITE HEAVY CHECK MARK}\N{CROSS MARK}\N{WARNING SIGN}] .*?: (passed|failed|error)\n"
    ),
    names.JUNIT: _starts(r'<\?xml version="1.0" encoding="UTF-8"\?>\n<testsuites name="[^"]*" time="[\d.]+">\n'),
    names.PAGE: _starts(r"<!doctype html>.*content=\"default-src 'none'; style-src 'unsafe-inline'\"><title>"),
    names.CALLS: _starts(r'\{"service_id":".*?","protocol":'),
    names.CA_FILE: _is_our_authority,
    names.ACTUAL: _came_with_a_verdict,
}


def require_ours(directory: Path, file_names: Iterable[str], option: str) -> None:
    """Raises Refused if one of them is there, and the harness did not write it."""
    for path in (directory / name for name in file_names):
        is_ours = not path.exists() and not path.is_symlink()
        with suppress(OSError, ValueError, Refused):
            is_ours = is_ours or (not path.is_symlink() and bool(_IS_OURS[path.name](path)))
        if not is_ours:
            raise Refused.at(path, f"is not the harness's, and would be replaced; move it, or choose another {option}")
