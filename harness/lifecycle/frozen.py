"""The part of a capture that was judged."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from harness.evidence.follow import CHUNK_BYTES
from harness.lifecycle.sieve import Skipped


def _batches(file: BinaryIO, start: int, end: int) -> Iterator[list[bytes]]:
    """Lines as they stand, with their ends."""
    file.seek(start)
    while start < end and (lines := file.readlines(CHUNK_BYTES)):
        if (start := start + sum(map(len, lines))) > end:
            lines = [line + b"\n" for line in b"".join(lines)[: end - start].split(b"\n")]
            lines[-1:] = filter(None, [lines[-1][:-1]])
        yield lines


class Frozen(NamedTuple):
    """The bytes from `start` to `end`, less the `skipped` lines. `whole_lines` of them end in a newline."""

    path: Path
    start: int
    end: int
    whole_lines: int
    skipped: Skipped

    def extended(self, skip: Callable[[list[bytes]], Skipped]) -> tuple["Frozen", int]:
        """To the end of the file. Also says how many more lines are now judged."""
        size, count, skipped, judged = self.path.stat().st_size, self.whole_lines, dict(self.skipped), 0
        with self.path.open("rb") as file:
            file.seek(max(self.start, self.end - 1))
            # The end of a row that was judged without it.
            if self.end > self.start and file.read(1) != b"\n" and file.readline():
                count += 1
            for lines in _batches(file, file.tell(), size):
                found = skip(lines)
                skipped.update((count + place, why) for place, why in found.items())
                count, judged = count + len(lines), judged + len(lines) - len(found)
        return (Frozen(self.path, self.start, size, count, skipped) if size > self.end else self), judged

    def batches(self, unjudged: Callable[[bytes], object] = lambda _: None) -> Iterator[list[bytes]]:
        places, first = iter(sorted(self.skipped)), 0
        upcoming = next(places, None)
        with self.path.open("rb") as file:
            for lines in _batches(file, self.start, self.end):
                gone = set()
                while upcoming is not None and upcoming < first + len(lines):
                    gone.add(upcoming - first)
                    if self.skipped[upcoming] == "unjudged":
                        unjudged(lines[upcoming - first])
                    upcoming = next(places, None)
                first += len(lines)
                yield [line for place, line in enumerate(lines) if place not in gone] if gone else lines

    def store(self, judged: Path, late: Path | None, *, rest_to_judged: bool = False) -> int:
        """Leaves exactly the judged lines in one file, and adds the others to the other. Returns the size of those."""
        size = self.path.stat().st_size
        if size < self.end or (self.path == judged and (self.start, self.end, self.skipped) == (0, size, {})):
            return self.end
        partial = judged.with_name(f"{judged.name}.partial")
        with ExitStack() as files:
            kept, opened = files.enter_context(partial.open("wb")), list[BinaryIO]()

            def keep_apart(line: bytes) -> None:
                if late and line.strip():
                    opened[:] = opened or [files.enter_context(late.open("ab"))]
                    opened[0].write(line)

            for lines in self.batches(keep_apart):
                kept.writelines(lines)
            length = kept.tell()
            for lines in _batches(files.enter_context(self.path.open("rb")), self.end, size):
                (kept.write if rest_to_judged else keep_apart)(b"".join(lines))
        partial.replace(judged)
        return length

    def without_skipped(self, late: Path) -> "Frozen":
        """Takes them out of the file itself, for a capture that only the harness writes to."""
        if not self.skipped:
            return self
        end = self.store(self.path, late, rest_to_judged=True)
        return Frozen(self.path, 0, end, self.whole_lines - len(self.skipped), {})
