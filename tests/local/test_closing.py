"""The marker, the window and the stop, with a forwarder that is a process of this machine."""

import json

import pytest
from support import EXACT, SINK, write

FORWARDER = """
import json, os, pathlib, signal, socket, sys, time
host, port = os.environ["E2E_SINK_CAPTURE"].split(":")
sink, sent = socket.create_connection((host, int(port))), 0
log = pathlib.Path(os.environ["E2E_RESULTS_DIR"], "app.log")
def forward(new, every): sink.sendall(b"".join(new))
def at_stop(every): pass
def mode(): return pathlib.Path("mode").read_text()
def read(): return log.read_bytes().splitlines(keepends=True) if log.exists() else []
%s
signal.signal(signal.SIGTERM, lambda *_: (at_stop(read()), sys.exit()))
pathlib.Path("ready").touch()
while True:
    if (every := read())[sent:]:
        forward(every[sent:], every)
    sent = len(every)
    time.sleep(0.02)
"""
THREE = "{emit: {count: 3, to: {file: app.log}}}"
FORBIDDEN = "{emit: {expect: false, fields: {debug: true}, to: {file: app.log}}}"
ONLY_THREE = "def forward(new, every): sink.sendall(b''.join(l for l in new if json.loads(l)['seq'] <= 3))"


def forwarding(repo, habits="", steps=THREE, settle="{}", **files):
    base = {
        "scenario.yaml": f"{SINK}settle: {settle}",
        "oracle.json": EXACT,
        "workload.yaml": f"steps: [{steps}]",
        "forward.py": FORWARDER % habits,
        "up.sh": "rm -f ready; python3 forward.py & until [ -e ready ]; do sleep 0.02; done",
    }
    return repo.scenario("s", base | {".".join(name.rsplit("_", 1)): text for name, text in files.items()})


def seqs(file):
    text = file.read_text()
    return [row["seq"] for row in (json.loads(text) if text[0] == "[" else map(json.loads, text.splitlines()))]


def emitted(repo):
    return seqs(repo.results("s") / "app.log")


def test_a_marker_goes_through_and_is_in_no_count_or_file(repo):
    write(forwarding(repo), {"scenario.yaml": SINK + "source: {parser: json-lines, file: app.log}"})
    repo.run("run", "s").expect(0, "3 events arrived", "nothing more came after a marker and 500 ms of quiet")
    assert emitted(repo) == [1, 2, 3, 4]
    for name in ("captured.ndjson", "expected_rows.json", "actual_rows.json", "source_rows.json"):
        assert seqs(repo.results("s") / name) == [1, 2, 3]
    repo.run("oracle", repo.results("s"), "--mutate").expect(0, "after a marker")


@pytest.mark.parametrize(
    ("changes", "markers"),
    [
        ({"settle": "{marker: false}"}, 0),
        ({"verify_sh": 'source "$E2E_SHELL_LIB"; run_oracle_verify'}, 0),
        ({"steps": "{emit: {to: {file: app.log}}}", "oracle_json": '{"policy": "exact_once_ordered", "identity_keys": ["source_id"]}'}, 0),
        ({"steps": THREE + """, {emit: {expect: false, to: {file: app.log, line: '{"seq": 4}'}}}""", "habits": ONLY_THREE}, 0),
        ({"habits": ONLY_THREE, "settle": "{deadline: 3s}"}, 2),
    ],
    ids=["turned off", "verify.sh", "same identity", "ends in a flush", "given up"],
)  # fmt: skip
def test_without_a_marker_the_window_serves_and_the_verdict_says_so(repo, changes, markers):
    forwarding(repo, **changes)
    repo.run("run", "s").expect(0, "nothing more came in 1.5 s of quiet")
    planned = repo.results("s") / (
        "emitted_rows.json" if "expect" in changes.get("steps", "") else "expected_rows.json"
    )
    assert len(emitted(repo)) == len(seqs(planned)) + markers


@pytest.mark.parametrize(
    ("after", "policy", "code", "phrase"),
    [
        (FORBIDDEN, EXACT, 3, "nothing shows that the system got past the forbidden events"),
        ("{wait: {rows: 3}}, {fault: {outage: capture, for: 50ms}}", EXACT, 3, "set settle.marker to false"),
        (FORBIDDEN, '{"policy": "at_most_once", "max_missing_rows": 1}', 0, "1.5 s of quiet"),
    ],
    ids=["forbidden events", "a healed fault", "at most once"],
)
def test_where_the_marker_is_the_only_proof(repo, after, policy, code, phrase):
    forwarding(repo, ONLY_THREE, f"{THREE}, {after}", "{deadline: 1s}", oracle_json=policy)
    repo.run("run", "s").expect(code, phrase)


def test_a_slow_resend_of_the_whole_log_is_caught_by_the_marker(repo):
    forwarding(repo, "def forward(new, every): time.sleep(3 * (len(every) > 3)); sink.sendall(b''.join(every))")
    repo.run("run", "s").expect(1, "seq 1-3 of source app arrived more than once")


def test_a_slow_system_gets_a_longer_window(repo):
    slow = "def forward(new, every):\n time.sleep(1); sink.sendall(b''.join(new))\n if every[3:]: time.sleep(1.6); sink.sendall(every[0])"
    forwarding(repo, slow)
    repo.run("run", "s").expect(1, "1 duplicate row")
    assert "stack was stopped" not in repo.result("s")["reason"]


@pytest.mark.parametrize(
    ("sent", "code", "phrase"),
    [
        ("every[0]", 1, "1 duplicate row"),
        ("every[3]", 1, "1 row arrived that nobody expected"),
        ("""b'{"bye": 1}\\nnot json\\n' + every[0][:9]""", 0, "3 events arrived"),
    ],
    ids=["a duplicate", "a forbidden event", "a goodbye"],
)
def test_what_comes_in_the_stop(repo, sent, code, phrase):
    habits = f"def forward(new, every): sink.sendall(b''.join(l for l in new if b'debug' not in l))\ndef at_stop(every): sink.sendall({sent})"
    forwarding(repo, habits, f"{THREE}, {FORBIDDEN}")
    repo.run("run", "s").expect(code, phrase)
    repo.run("oracle", repo.results("s")).expect(code, phrase)
    assert (repo.results("s") / "captured.late.ndjson").exists() == (code == 0)


def test_the_stop_never_makes_up_for_a_missing_event(repo):
    habits = "def forward(new, every): sink.sendall(every[0])\ndef at_stop(every): sink.sendall(b''.join(every[1:]))"
    forwarding(repo, habits, settle="{deadline: 1s}")
    repo.run("run", "s").expect(1, "2 of 3 events never arrived")
    repo.run("oracle", repo.results("s")).expect(1, "2 of 3 events never arrived")


@pytest.mark.parametrize("steps", [THREE, THREE + ", {wait: {rows: 3}}"], ids=["in verify", "in a wait"])
def test_a_run_that_cannot_pass_does_not_sit_out_its_deadline(repo, steps):
    forwarding(repo, "def forward(new, every): sink.sendall(every[0] + every[2])", steps, "{deadline: 1h}")
    repo.run("run", "s").expect(1, "seq 2 of source app never arrived", "could no longer pass")


def test_a_last_event_is_awaited_however_long_the_silence(repo):
    habits = "def forward(new, every):\n for line in new: time.sleep(6 * (line is every[2])); sink.sendall(line)"
    forwarding(repo, habits)
    repo.run("run", "s").expect(0)


AGAIN = ("run", "s", "--phase", "run_workload", "--phase", "verify")
BY_MODE = "def forward(new, every): sink.sendall(b''.join({'right': new, 'twice': new * 2, 'lags': every[:-len(new)]}[mode()]))"


def test_rounds_are_red_green_red_and_each_keeps_its_evidence(repo):
    directory = forwarding(repo, BY_MODE, settle="{deadline: 2s}")
    for mode, command, code in (("twice", ("run", "s", "--keep"), 1), ("right", AGAIN, 0), ("lags", AGAIN, 1)):
        write(directory, {"mode": mode})
        repo.run(*command).expect(code)
        repo.run("oracle", repo.results("s")).expect(code)
    repo.run("down").expect(0)
    places = [repo.results("s") / "rounds/1", repo.results("s") / "rounds/2", repo.results("s")]
    assert [seqs(place / "expected_rows.json") for place in places] == [[1, 2, 3], [4, 5, 6], [8, 9, 10]]
    assert [json.loads((place / "result.json").read_text())["status"] for place in places] == [
        "failed",
        "passed",
        "failed",
    ]
    assert [repo.run("oracle", place).code for place in places] == [1, 0, 1]
    assert seqs(places[2] / "captured.late.ndjson") == [1, 2, 3, 4, 5, 6]
    repo.run("report", repo.results("s")).expect(1, "0 of 1 run passed")


def test_a_script_that_repeats_its_ids_cannot_pass_on_an_earlier_rounds_rows(repo):
    directory = forwarding(repo, BY_MODE, settle="{deadline: 1s}")
    (directory / "workload.yaml").unlink()
    script = """row="{\\"event_id\\": \\"%s\\"}"; echo "$row" >> "$E2E_RESULTS_DIR/app.log"; echo "[$row]" > "$E2E_RESULTS_DIR/expected_rows.json" """
    write(directory, {"mode": "lags", "run_workload.sh": script % "a"})
    repo.run("run", "s", "--keep").expect(1)
    repo.run(*AGAIN).expect(3, "put $E2E_ROUND in their ids")
    write(directory, {"mode": "right", "run_workload.sh": script % "a$E2E_ROUND"})
    repo.run(*AGAIN).expect(0)
    repo.run("down").expect(0)


def test_a_round_has_the_variables_of_its_own_command(repo):
    forwarding(
        repo, steps="{emit: {fields: {x: '{{ env.X }}{{ seq }}'}, to: {file: app.log}}}", collect_sh='echo "$X" > seen'
    )
    repo.run("run", "s", "--keep", env={"X": "old"}).expect(0)
    repo.run(*AGAIN, env={"X": "new"}).expect(0)
    assert json.loads((repo.results("s") / "captured.ndjson").read_text())["x"] == "new3"
    assert (repo.e2e / "scenarios/s/seen").read_text() == "new\n"
    repo.run("down").expect(0)


def test_a_fault_that_is_cut_short_is_undone_and_recorded(repo):
    steps = "{parallel: [{fault: {outage: capture, for: 1h}}, {wait: {rows: 1, timeout: 200ms}}]}"
    late = """echo '{"event_id": 1}' > "/dev/tcp/${E2E_SINK_CAPTURE/://}"; source "$E2E_SHELL_LIB"; run_oracle_verify"""
    forwarding(repo, steps=steps, verify_sh=late, expected_rows_json=[{"event_id": 1}])
    repo.run("run", "s").expect(1, "waited for 1 rows")
    assert repo.result("s")["oracle"]["passed"]
    assert [fault["kind"] for fault in repo.result("s")["faults"]] == ["outage"]
