"""Parsers for the logs of nginx, Redis and memcached."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from harness.evidence.parser import Origin, Parser, UnreadableLine
from harness.evidence.rows import Row

_COMBINED = re.compile(rb'[^"]*\] "(\S+) (\S+)(?: [^"]*)?" (\d{3}) ')
_ERROR_LOG = re.compile(rb"\[(?:debug|info|notice|warn|error|crit|alert|emerg)\]")
_SHORT = re.compile(rb"(/.*)\|(\d{3})")
_MONITOR = re.compile(rb'\+?\d+\.\d+ \[\d+ .*?\] (".*)')
_QUOTED = re.compile(rb'"((?:[^"\\]++|\\.)*+)"')
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(.))")
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"a": b"\a", b"b": b"\b"}
_MEMCACHED = re.compile(rb"<\d+ (set|get) +(.*)")


def _unescaped(escaped: bytes) -> str:
    """Both servers escape bytes, so text is decoded only afterwards."""
    raw = _ESCAPE.sub(lambda m: bytes([int(m[1], 16)]) if m[1] else _CONTROLS.get(m[2], m[2]), escaped)
    return raw.decode(errors="backslashreplace")


def nginx_access(origin: Origin) -> Parser:
    prefix = f"/e2e/{origin.scenario}/"
    request = re.compile(rb'"[A-Z]+ %b|^%b' % ((re.escape(prefix).encode(),) * 2))

    def parse(line: bytes) -> Iterator[Row]:
        if found := _SHORT.fullmatch(line):
            method, path, status = "GET", _unescaped(found[1]), found[2]
        elif found := _COMBINED.match(line):
            # As $uri would show it, so that both formats give the same row.
            method, path, status = _unescaped(found[1]), unquote(_unescaped(found[2]).partition("?")[0]), found[3]
        elif request.search(line) and not _ERROR_LOG.search(line):
            raise UnreadableLine
        else:
            return
        if path.startswith(prefix):
            yield origin.row({"event_id": path[len(prefix) :], "path": path, "status": int(status), "method": method})

    return parse


def redis_monitor(origin: Origin) -> Parser:
    def parse(line: bytes) -> Iterator[Row]:
        found = _MONITOR.match(line)
        arguments = _QUOTED.findall(found[1]) if found else []
        if len(arguments) >= 3 and arguments[0].upper() == b"SET":
            key = _unescaped(arguments[1])
            if key.startswith(f"{origin.scenario}:"):
                yield origin.row({"event_id": key, "key": key, "command": "SET", "value": _unescaped(arguments[2])})
        elif f'"set" "{origin.scenario}:'.encode() in line.lower():
            raise UnreadableLine

    return parse


def memcached_verbose(origin: Origin) -> Parser:
    def parse(line: bytes) -> Iterator[Row]:
        if found := _MEMCACHED.match(line):
            command, words = found[1].decode(), found[2].split()
            for word in words if command == "get" else words[:1]:
                key = word.decode(errors="backslashreplace")
                if key.startswith(f"{origin.scenario}:"):
                    yield origin.row({"event_id": key, "key": key, "command": command})

    return parse
