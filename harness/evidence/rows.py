"""Files of rows: a JSON array, or one object per line."""

import mmap
import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from harness.evidence.follow import read_lines, refuse_utf16
from harness.matching.json import MAX_DEPTH, NOT_JSON, decode_object, is_too_deep
from harness.model.errors import Refused

Row = dict[str, Any]
Line = bytes | msgspec.Raw
ROW = f"a JSON object in UTF-8, nested at most {MAX_DEPTH} deep"
BATCH_ROWS = 1000
LINE_SUFFIXES = (".ndjson", ".jsonl")


def decode_lines(lines: Sequence[Line], first: int) -> tuple[list[Row], Sequence[int], list[tuple[int, bytes]]]:
    """The rows, the line number of each, and the non-blank lines that are not JSON objects."""
    may_be_deep = max(map(len, lines), default=0) > 2 * MAX_DEPTH and any(map(is_too_deep, map(bytes, lines)))
    with suppress(*NOT_JSON):
        if not may_be_deep:
            return list(map(decode_object, lines)), range(first, first + len(lines)), []
    rows, numbers, malformed = [], [], []
    for number, line in enumerate(lines, first):
        try:
            rows.append(decode_object(b"" if may_be_deep and is_too_deep(bytes(line)) else line))
            numbers.append(number)
        except NOT_JSON:
            if text := bytes(line).strip():
                malformed.append((number, text))
    return rows, numbers, malformed


def raw_batches(path: Path) -> Iterator[Sequence[Line]]:
    return read_lines(path) if path.suffix in LINE_SUFFIXES else _array_batches(path)


def row_batches(path: Path) -> Iterator[list[Row]]:
    """For a file that the user vouches for: anything but a row in it is refused."""
    first = 1
    for lines in raw_batches(path):
        rows, _, malformed = decode_lines(lines, first)
        if malformed:
            number, text = malformed[0]
            shown = text[:80].decode(errors="replace")
            if path.suffix in LINE_SUFFIXES:
                raise Refused.at(path, f"each line must be {ROW}, not: {shown}", number)
            raise Refused.at(path, f"row {number} must be {ROW}, not: {shown}")
        first += len(lines)
        if rows:
            yield rows


def _array_batches(path: Path) -> Iterator[Sequence[Line]]:
    try:
        with path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise Refused.at(path, f"cannot be read: {error.strerror}") from None
    except ValueError:
        raise Refused.at(path, "is empty; it must hold a JSON array of rows") from None
    refuse_utf16(mapped[:2], path)
    skipped = len(BOM_UTF8) if mapped[:3] == BOM_UTF8 else 0
    try:
        pending = msgspec.json.decode(memoryview(mapped)[skipped:], type=list[msgspec.Raw])
    except NOT_JSON as error:
        position = re.search(r"\(byte (\d+)\)", str(error))
        line = mapped[: int(position[1]) if position else None].count(b"\n") + 1
        remedy = "for one object per line, name the file .ndjson"
        raise Refused.at(path, f"is not a JSON array of rows: {error}; {remedy}", line) from None
    pending.reverse()
    while pending:
        # Pages that were read would otherwise count as this process's memory.
        mapped.madvise(mmap.MADV_DONTNEED)
        batch = pending[-BATCH_ROWS:]
        del pending[-BATCH_ROWS:]
        yield batch[::-1]


class RowsWriter:
    """Streams rows to a file, which takes its name only once it is whole."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._partial = path.with_name(path.name + ".partial")
        self._file = self._partial.open("wb")
        is_array = path.suffix not in LINE_SUFFIXES
        self._between, self._end = (b",\n", b"\n]\n") if is_array else (b"\n", b"\n")
        self._file.write(b"[\n" if is_array else b"")
        self._before = b""

    def write(self, lines: Sequence[Line]) -> None:
        if lines:
            self._file.write(self._before)
            self._file.write(self._between.join(lines))
            self._before = self._between

    def copy_to(self, path: Path) -> None:
        """The rows so far, as a whole file."""
        self._file.flush()
        with shutil.copyfile(self._partial, path).open("ab") as copy:
            copy.write(self._end)

    def close(self) -> None:
        if not self._file.closed:
            try:
                with self._file:
                    self._file.write(self._end)
                self._partial.replace(self._path)
            finally:
                self._partial.unlink(missing_ok=True)

    def discard(self) -> None:
        if not self._file.closed:
            with suppress(OSError):
                self._file.close()
            self._partial.unlink()
