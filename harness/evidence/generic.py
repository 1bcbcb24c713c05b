"""Parsers for JSON lines, bare or inside a container runtime's framing, and for any pattern."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterator

from harness.evidence.follow import OVERLONG, LineSplitter
from harness.evidence.parser import Origin, Parser, UnreadableLine
from harness.evidence.rows import Row, decode_lines
from harness.matching.patterns import check_regex, search
from harness.model.base import Invalid
from harness.model.errors import Refused

_CRI = re.compile(rb"\S+ (stdout|stderr) ([PF])\S*(?: (.*))?", re.DOTALL)


def _object(line: bytes, naming: re.Pattern[bytes]) -> Row:
    """A log also has other lines, which may well speak of the scenario. One that is meant as a row starts like one."""
    line = line.strip(b"\0").removeprefix(BOM_UTF8)
    rows = decode_lines([line], 1)[0] if b"{" in line else []
    if not rows and (line == OVERLONG or naming.match(line)):
        raise UnreadableLine
    return rows[0] if rows else {}


def _naming(origin: Origin) -> re.Pattern[bytes]:
    return re.compile(rb'\s*(?:\[\s*)?\{.*scenario\\?"\s*:\s*\\?"%b\\?"' % re.escape(origin.scenario).encode())


def json_lines(origin: Origin) -> Parser:
    naming = _naming(origin)

    def parse(line: bytes) -> Iterator[Row]:
        if (row := _object(line, naming)).get("scenario") == origin.scenario:
            yield row

    return parse


def _framed(origin: Origin, unframe: Callable[[bytes], tuple[object, bytes]]) -> Parser:
    """A runtime splits long lines, and the pieces of stdout and stderr can interleave."""
    inner = json_lines(origin)
    streams: defaultdict[object, LineSplitter] = defaultdict(lambda: LineSplitter(is_log=True))

    def parse(line: bytes) -> Iterator[Row]:
        stream, piece = unframe(line)
        for whole in streams[stream].split(piece):
            yield from inner(whole)

    return parse


def cri(origin: Origin) -> Parser:
    def unframe(line: bytes) -> tuple[object, bytes]:
        found = _CRI.fullmatch(line)
        return (found[1], (found[3] or b"") + (b"\n" if found[2] == b"F" else b"")) if found else (None, b"")

    return _framed(origin, unframe)


def docker_json(origin: Origin) -> Parser:
    naming = _naming(origin)

    def unframe(line: bytes) -> tuple[object, bytes]:
        frame = _object(line, naming)
        return frame.get("stream") == "stderr", str(frame.get("log", "")).encode()

    return _framed(origin, unframe)


def regex(origin: Origin) -> Parser:
    try:
        pattern = check_regex(origin.pattern or "")
    except Invalid as fault:
        raise Refused.because(str(fault)) from None
    if not pattern.groupindex:
        raise Refused.because(r"the regex parser needs a pattern with named groups, such as (?P<event_id>\S+)")

    def parse(line: bytes) -> Iterator[Row]:
        if found := search(pattern.pattern, line.decode(errors="backslashreplace")):
            fields: Row = {name: text for name, text in found.groupdict().items() if text is not None}
            if re.fullmatch("[0-9]{1,99}", fields.get("seq", "")):
                fields["seq"] = int(fields["seq"])
            yield origin.row(fields)

    return parse
