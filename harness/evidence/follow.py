"""Reads a growing file as whole lines. Each call costs only what is new."""

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from harness.model.errors import Refused

MAX_LINE_BYTES = 16 << 20
CHUNK_BYTES = 128 << 10
_UTF16_WITHOUT_A_MARK = re.compile(rb"\0?(?:[ -~]\0){4}")
OVERLONG = b"(a line longer than the limit of 16 MiB)"


def fragments_file(capture: Path) -> Path:
    """Where a sink puts what senders left unfinished, one fragment a line."""
    return capture.with_suffix(".truncated")


def refuse_utf16(start: bytes, path: Path) -> None:
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or _UTF16_WITHOUT_A_MARK.match(start):
        raise Refused.at(path, "is UTF-16 text; save it as UTF-8", 1)


class LineSplitter:
    """Cuts a stream into lines, and holds back the unterminated `tail`. In a log, a bare CR ends a line too."""

    def __init__(self, *, is_log: bool = False) -> None:
        self._is_log = is_log
        self._after_return = False
        self._tail = bytearray()
        self._overlong = self._has_begun = False

    @property
    def tail(self) -> bytes:
        return OVERLONG if self._overlong else bytes(self._tail)

    def take_tail(self) -> bytes:
        tail, self._overlong = self.tail, False
        self._tail.clear()
        return tail

    def split(self, data: bytes) -> list[bytes]:
        if not self._has_begun:
            # A file that was emptied under its writer begins with a hole.
            data = data.lstrip(b"\0")
            self._has_begun = bool(data)
        if self._is_log and data:
            data, self._after_return = data.removeprefix(b"\n" * self._after_return), data.endswith(b"\r")
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = data.split(b"\n")
        rest = lines.pop()
        if lines:
            self._hold(lines[0])
            lines[0] = self.take_tail()
        self._hold(rest)
        return lines

    def _hold(self, data: bytes) -> None:
        self._overlong |= len(self._tail) + len(data) > MAX_LINE_BYTES
        if not self._overlong:
            self._tail += data


class Follower:
    """`offset` is how far the file has been read, and `line_end` where its last whole line ends."""

    def __init__(self, path: Path, start: int = 0, *, is_log: bool = False) -> None:
        self.path = path
        self.offset = self.line_end = start
        self.splitter = LineSplitter(is_log=is_log)
        self._file: BinaryIO | None = None

    @property
    def found(self) -> bool:
        return self._file is not None

    def batches(self) -> Iterator[list[bytes]]:
        if self._file is None:
            try:
                self._file = self.path.open("rb", buffering=0)
            except FileNotFoundError:
                return
        # Up to the present size only, or a fast writer would keep the caller here for ever.
        size = os.fstat(self._file.fileno()).st_size
        while self.offset < size and (data := os.pread(self._file.fileno(), CHUNK_BYTES, self.offset)):
            at_start = self.offset == 0
            self.offset += len(data)
            if (newline := data.rfind(b"\n")) >= 0:
                self.line_end = self.offset - len(data) + newline + 1
            if at_start:
                refuse_utf16(data, self.path)
                data = data.removeprefix(BOM_UTF8)
            if lines := self.splitter.split(data):
                yield lines

    def was_replaced(self) -> bool:
        """Whether the path now names another file, or this one was cut short."""
        try:
            now = self.path.stat()
        except FileNotFoundError:
            return False
        return now.st_size < self.offset or bool(self._file and now.st_ino != os.fstat(self._file.fileno()).st_ino)

    def was_truncated(self) -> bool:
        return self._file is None or os.fstat(self._file.fileno()).st_size < self.offset

    def close(self) -> None:
        if self._file:
            self._file.close()


def read_lines(path: Path, *, is_log: bool = False) -> Iterator[list[bytes]]:
    """A finished file, in batches. Its last line needs no newline."""
    splitter = LineSplitter(is_log=is_log)
    try:
        with path.open("rb") as file:
            data = file.read(CHUNK_BYTES)
            refuse_utf16(data, path)
            data = data.removeprefix(BOM_UTF8)
            while data:
                if lines := splitter.split(data):
                    yield lines
                data = file.read(CHUNK_BYTES)
    except OSError as error:
        raise Refused.at(path, f"cannot be read: {error.strerror}") from None
    if splitter.tail:
        yield [splitter.tail]
