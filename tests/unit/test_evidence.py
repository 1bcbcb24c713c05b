import asyncio
import json
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import event, lines

import harness
from harness.evidence.follow import MAX_LINE_BYTES, OVERLONG, LineSplitter
from harness.evidence.parser import Origin, make_parser, parse_lines
from harness.extensions import BUILT_IN
from harness.lifecycle.capture_watch import CaptureWatch
from harness.lifecycle.sieve import EarlierRounds, Sieve
from harness.model.oracle import OracleConfig
from harness.oracle.judge import Oracle
from harness.sinks.capture import Capture, CaptureFile
from harness.sinks.tcp import _Connection


def rows(mode, log, pattern=None):
    Path("log").write_bytes(log)
    harness.extract_evidence(mode, "log", "rows.json", scenario="s", source_id="app", pattern=pattern)
    return json.loads(Path("rows.json").read_text())


def test_nginx_in_both_formats():
    log = (
        b'10.0.0.1 - - [04/Jan/2027:10:00:00 +0000] "POST /e2e/s/s:1?x=1 HTTP/1.1" 201 3 "-" "a \\x22b\\x22"\r\n'
        b"/e2e/other/other:1|200\nnot a request\n/e2e/s/s:2|404"
    )
    assert rows("nginx-access", log) == [
        event(1, path="/e2e/s/s:1", status=201, method="POST"),
        event(2, path="/e2e/s/s:2", status=404, method="GET"),
    ]


@pytest.mark.parametrize(
    ("logged", "value"), [(rb"say \"hi\"", 'say "hi"'), (rb"a\\n\n\t", "a\\n\n\t"), (b"", ""), (rb"\xc3\xa9", "é")]
)
def test_redis_escapes(logged, value):
    log = b'OK\n1.5 [0 [::1]:5] "get" "s:1"\n1.6 [0 lua] "sEt" "s:1" "%b" "EX" "5"\n' % logged
    assert rows("redis-monitor", log) == [event(1, key="s:1", command="SET", value=value)]


def test_memcached_gives_every_key_of_a_multi_get():
    log = b"<28 new auto-negotiating client connection\n<28 set s:1 0 0 2\n>28 STORED\n<28 get s:2 x:9 s:3\n"
    assert [(row["command"], row["seq"]) for row in rows("memcached-verbose", log)] == [
        ("set", 1),
        ("get", 2),
        ("get", 3),
    ]


def test_container_framing_joins_pieces_for_each_stream():
    whole = json.dumps(event(1, text="é"), ensure_ascii=False)
    cut = whole.encode().index(b"\xa9")
    cri = b"t stdout P %b\nt stderr F noise\nt stdout F %b\n" % (whole.encode()[:cut], whole.encode()[cut:])
    frames = [("stdout", whole[:9]), ("stderr", "noise\n"), ("stdout", whole[9:] + "\n")]
    assert (
        rows("cri", cri)
        == rows("docker-json", lines({"stream": s, "log": t} for s, t in frames))
        == [json.loads(whole)]
    )


def test_json_lines_and_regex():
    assert rows("json-lines", lines([event(1), b"junk", event(2, scenario="x")])) == [event(1)]
    assert rows("regex", b"id=s:4 ok\nother\n", r"id=(?P<event_id>\S+)") == [event(4)]


def test_the_log_is_never_overwritten_by_its_rows():
    Path("log").write_text("precious")
    with pytest.raises(harness.Refused, match="would destroy"):
        harness.extract_evidence("cri", "log", "./log", scenario="s", source_id="a")


PIECES = [b'"', b"\\", b"\\x", b"\xff", b" ", b"s:", b"1", b"{", b"}", b'"scenario":"s"', b"/e2e/s/", b"|200", b"%"]
PIECES += [
    b'1.0 [0 a] "SET" "s:1" ',
    b"<1 get ",
    b"t stdout F ",
    b'{"log":',
    b'"\\ud800"',
    b'] "GET ',
    b'" 200 ',
    b"1e999",
]


@given(
    st.sampled_from(sorted(set(BUILT_IN["parsers"]) - {"regex"})),
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=3)),
)
def test_parsers_give_only_rows_of_their_scenario_whatever_the_log(mode, pieces):
    found = parse_lines(make_parser(mode, Origin("s", "app")), b"".join(pieces).split(b"\n"))
    assert all(json.loads(row)["scenario"] == "s" for row in found)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 90)), max_size=40))
def test_the_tcp_sink_never_splices_connections(writes):
    Path("c.ndjson").unlink(missing_ok=True)
    file = CaptureFile(Path("c.ndjson"), 1 << 30, pytest.fail)
    capture = Capture(Mock(), lambda: file)
    sent = [lines(event(seq, str(n)) for seq in range(3))[:-1] for n in range(3)]
    left, connections = list(sent), [_Connection(capture, set()) for _ in sent]
    for connection in connections:
        connection.connection_made(Mock())
    for index, size in [*writes, (0, 999), (1, 999), (2, 999)]:
        connections[index].data_received(left[index][:size])
        left[index] = left[index][size:]
    for connection in connections:
        connection.connection_lost(None)
    assert sorted(Path("c.ndjson").read_bytes().splitlines()) == sorted(b"\n".join(sent).splitlines())


def test_an_endless_line_is_not_held_in_memory():
    splitter = LineSplitter()
    for _ in range(3):
        splitter.split(b"x" * (MAX_LINE_BYTES // 2 + 1))
    assert splitter.split(b"\nok\n") == [OVERLONG, b"ok"]


@given(st.lists(st.integers(1, 80), max_size=30), st.sampled_from([b"\n", b"", b" \r\n", b"{}\n"]), st.booleans())
def test_following_a_capture_equals_reading_it_whole(cuts, between, last_newline):
    Path("e.json").write_text(json.dumps([event(1), event(2), event(3)]))
    content = lines([event(1)])[:-1] + between + lines([event(2), event(3)])[: None if last_newline else -1]
    live, whole = (Oracle(OracleConfig("exact_once_ordered"), Path("e.json")) for _ in range(2))
    watch, written = (
        CaptureWatch(live, Path("grows"), 0, Path("a.json"), Sieve(live.expectation, EarlierRounds())),
        0,
    )
    with open("grows", "wb", buffering=0) as file:
        for size in [*cuts, 999]:
            written += file.write(content[written : written + size])
            asyncio.run(watch.read())
    assert watch.freeze(0).end == len(content)
    watch.close()
    whole.read_capture(Path("grows"))
    assert live.verdict(Path("grows")) == whole.verdict(Path("grows"))
