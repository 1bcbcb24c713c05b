"""What an evidence parser is, and running one over a log."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import extensions
from harness.evidence.follow import OVERLONG, read_lines
from harness.evidence.rows import Row, RowsWriter
from harness.matching.json import encode
from harness.model.errors import Refused, RunError


@dataclass(frozen=True)
class Origin:
    """Whose events a parser looks for."""

    scenario: str
    source_id: str
    pattern: str | None = None

    def row(self, fields: Row) -> Row:
        row = {"scenario": self.scenario, "source_id": self.source_id, **fields}
        last = str(row.get("event_id", "")).rpartition(":")[2]
        if "seq" not in row and last.isascii() and last.isdigit() and len(last) < 100:
            row["seq"] = int(last)
        return row


class UnreadableLine(Exception):
    """It tells of one of this scenario's events, and the parser cannot say which."""


# Given each line of a log in turn, without its line ending. It may raise UnreadableLine.
Parser = Callable[[bytes], Iterable[Row]]


def make_parser(mode: str, origin: Origin) -> Parser:
    if origin.pattern and mode in extensions.BUILT_IN["parsers"] and mode != "regex":
        raise Refused.because(f"a pattern goes with the regex parser, not with {mode}")
    parser: Parser = extensions.find("parsers", mode)(origin)
    return parser if mode in extensions.BUILT_IN["parsers"] else partial(_guarded, mode, parser)


def _guarded(mode: str, parser: Parser, line: bytes) -> list[Row]:
    """Rows that a parser could not give must never be reported as missing from the log."""
    try:
        return list(parser(line))
    except UnreadableLine:
        raise
    except Exception as error:
        shown = line[:300].decode(errors="backslashreplace")
        raise RunError(f"the parser {mode} failed with {error!r} on the line: {shown}") from None


def parse_lines(parser: Parser, lines: list[bytes]) -> list[bytes]:
    """An unreadable line is given as a JSON string, which the oracle counts as malformed."""
    rows: list[bytes] = []
    for line in lines:
        try:
            rows += [encode(OVERLONG.decode())] if line == OVERLONG else map(encode, parser(line))
        except UnreadableLine:
            rows.append(encode(line[:300].decode(errors="backslashreplace")))
    return rows


def extract_evidence(
    mode: str, input: Path | str, output: Path | str, *, scenario: str, source_id: str, pattern: str | None = None
) -> int:
    """Writes the rows that the log `input` shows to `output`, and returns their number."""
    return write_evidence(mode, Path(input), Path(output), Origin(scenario, source_id, pattern))[0]


def write_evidence(mode: str, log: Path, target: Path, origin: Origin) -> tuple[int, int]:
    """How many rows it wrote, and how many lines that could not be read."""
    if log.resolve() == target.resolve():
        raise Refused.at(target, "is the input too; writing rows there would destroy the log")
    parser = make_parser(mode, origin)
    writer = RowsWriter(target)
    count = unreadable = 0
    try:
        for lines in read_lines(log, is_log=True):
            rows = parse_lines(parser, lines)
            writer.write(rows)
            count, unreadable = count + len(rows), unreadable + sum(row.startswith(b'"') for row in rows)
        writer.close()
    finally:
        writer.discard()
    return count - unreadable, unreadable
