"""Parsers for JSON lines, bare or inside a container runtime's framing, and for any pattern."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from harness.evidence.follow import LineSplitter
from harness.evidence.parser import Origin, Parser
from harness.evidence.rows import Row
from harness.matching.json import NOT_JSON, decode_object
from harness.matching.operators import check_regex
from harness.model.base import Invalid
from harness.model.errors import Refused

_CRI = re.compile(rb"\S+ (stdout|stderr) ([PF])\S*(?: (.*))?", re.DOTALL)


def _object(line: bytes) -> Row:
    try:
        return decode_object(line)
    except NOT_JSON:
        return {}


def json_lines(origin: Origin) -> Parser:
    def parse(line: bytes) -> Iterator[Row]:
        if (row := _object(line)).get("scenario") == origin.scenario:
            yield row

    return parse


def _framed(origin: Origin, unframe: Callable[[bytes], tuple[object, bytes]]) -> Parser:
    """A runtime splits long lines, and the pieces of stdout and stderr can interleave."""
    inner = json_lines(origin)
    streams: defaultdict[object, LineSplitter] = defaultdict(LineSplitter)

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
    def unframe(line: bytes) -> tuple[object, bytes]:
        frame = _object(line)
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
        if found := pattern.search(line.decode(errors="backslashreplace")):
            fields: Row = {name: text for name, text in found.groupdict().items() if text is not None}
            if re.fullmatch("[0-9]{1,99}", fields.get("seq", "")):
                fields["seq"] = int(fields["seq"])
            yield origin.row(fields)

    return parse
