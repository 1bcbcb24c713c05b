import json
import os
import pty
import signal
import subprocess
import sys
import time

import jsonschema
import pytest
from support import COMMON, EXACT, QUICK, ROOT, SINK, TRIVIAL, eventually, finish, write

import harness

SENDER = """
import json, os, socket, time
host, port = os.environ["E2E_SINK_CAPTURE"].split(":")
def connect():
    return socket.create_connection((host, int(port)))
def row(seq):
    return json.dumps({"event_id": f"s:{seq}", "seq": seq}).encode() + b"\\n"
one = connect()
"""
EXPECTED = [{"event_id": f"s:{seq}", "seq": seq} for seq in (1, 2)]


def sending(repo, code, settings="", background=True, **files):
    return repo.scenario(
        "s",
        {
            "scenario.yaml": SINK + settings,
            "oracle.json": EXACT,
            "expected_rows.json": EXPECTED,
            "send.py": SENDER + code,
            "run_workload.sh": "python3 send.py" + " &" * background,
            **{name.replace("_sh", ".sh"): content for name, content in files.items()},
        },
    )


def test_a_late_last_row_passes_and_the_evidence_is_stored(repo):
    sending(repo, "one.send(row(1)); time.sleep(2); one.send(row(2))")
    repo.run("s", program=[repo.e2e / "run-scenario.sh"], cwd="/").expect(0, "PASSED s: 2 events", "s: verify passed")
    stored = {path.name for path in repo.results("s").iterdir()}
    assert {"summary.md", "junit.xml", "report.html", "oracle.json", "expected_rows.json", "captured.ndjson"} < stored
    assert json.loads((repo.results("s") / "actual_rows.json").read_text()) == EXPECTED
    jsonschema.validate(repo.result("s"), json.loads((ROOT / "schemas/result.schema.json").read_text()))


def test_a_late_duplicate_fails(repo):
    sending(repo, "one.send(row(1) + row(2)); time.sleep(0.25); one.send(row(2))")
    repo.run("run", "s").expect(1, "1 duplicate row")
    repo.run("oracle", repo.results("s")).expect(1, "1 duplicate row")


def test_a_split_line_is_not_spliced_with_another_connection(repo):
    sending(
        repo, "one.send(row(2)[:9]); time.sleep(.1); connect().send(row(1)); time.sleep(.1); one.send(row(2)[9:-1])"
    )
    repo.run("run", "s").expect(0)


def test_a_fragment_at_disconnect_is_truncated(repo):
    sending(repo, "one.send(row(1) + row(2) + row(3)[:9])", QUICK, background=False)
    repo.run("run", "s").expect(1, "1 fragment was cut off")


def test_other_scenarios_rows_do_not_prolong_the_wait(repo):
    code = 'one.send(row(1) + row(2))\nwhile True: one.send(b\'{"event_id": "x", "of": 2}\\n\'); time.sleep(.02)'
    directory = sending(repo, code.replace("row(1) + row(2)", "(row(1) + row(2)).replace(b'{', b'{\"of\": 1, ')"))
    write(directory, {"oracle.json": {"policy": "exact_once_ordered", "selector": {"field": "of", "value": 1}}})
    repo.run("run", "s").expect(0)


def test_rows_that_never_stop_cannot_pass(repo):
    directory = sending(
        repo, "one.send(row(1))\nwhile True: one.send(row(2)); time.sleep(.02)", "settle: {deadline: 2s}"
    )
    write(directory, {"oracle.json": {"policy": "at_least_once_unordered", "max_extra_rows": 9999}})
    repo.run("run", "s").expect(3, "still arriving")


def test_a_capture_that_never_exists_is_an_error(repo):
    repo.scenario(
        "s", {"scenario.yaml": QUICK, "oracle.json": EXACT, "expected_rows.json": EXPECTED, "run_workload.sh": ":"}
    )
    repo.run("run", "s").expect(3, "there is no", "captured.ndjson")


def test_a_workload_that_expects_nothing_is_an_error(repo):
    repo.scenario("s", {"scenario.yaml": SINK, "oracle.json": EXACT, "run_workload.sh": ":"})
    repo.run("run", "s").expect(3, "nothing is expected")


def test_a_failing_verify_script_without_its_execute_bit_fails(repo):
    repo.scenario("s", TRIVIAL | {"verify.sh": "#!/bin/sh\necho it is wrong\nexit 7\n", "down.sh": "touch went-down"})
    repo.run("run", "s").expect(1, "verify.sh exited with code 7: it is wrong")
    assert (repo.e2e / "scenarios/s/went-down").exists()


@pytest.mark.parametrize(
    ("script", "code", "phrase"),
    [
        ("run_oracle_verify", 1, "never arrived"),
        ("run_oracle_verify || true", 1, "never arrived"),
        ("run_default_phase verify", 1, "never arrived"),
        ("run_oracle_verify nowhere.ndjson", 3, "nowhere.ndjson"),
        ("true", 1, "never arrived"),
        ("""echo '{"passed": true}' > "$E2E_RESULTS_DIR/result.json" """, 0, "verify.sh passed"),
        ("""echo '{"passed": false}' > "$E2E_RESULTS_DIR/result.json" """, 1, "says that it failed"),
        (
            'harness oracle --config oracle.json --expected expected_rows.json --actual "$E2E_RESULTS_DIR/captured.ndjson" --results-dir "$E2E_RESULTS_DIR"',
            1,
            "never arrived",
        ),
    ],
    ids=["called", "ignored", "by default", "no capture", "not called", "own pass", "own failure", "the command"],
)
def test_a_verify_script_and_the_oracle(repo, script, code, phrase):
    sending(repo, "one.send(row(1))", "settle: {quiet: 50ms, deadline: 500ms}", False, verify_sh=COMMON + script)
    repo.run("run", "s").expect(code)
    assert phrase in (repo.results("s") / "summary.md").read_text()


def test_a_scripts_own_result_is_kept_and_is_not_the_verdict(repo):
    repo.scenario("s", TRIVIAL | {"verify.sh": """echo '{"passed": true}' > "$E2E_RESULTS_DIR/result.json"; exit 1"""})
    repo.run("run", "s").expect(1)
    assert repo.result("s")["passed"] is False
    assert json.loads((repo.results("s") / "script-result.json").read_text()) == {"passed": True}


def test_a_rerun_never_shows_a_stale_result_and_spares_the_users_files(repo):
    directory = repo.scenario("s", TRIVIAL | {"run_workload.sh": 'touch "$E2E_RESULTS_DIR/old"'})
    repo.run("run", "s").expect(0)
    write(repo.results("s"), {"notes/mine.txt": "precious"})
    write(directory, {"up.sh": "exit 1"})
    repo.run("run", "s").expect(3, "up.sh exited")
    assert [phase["name"] for phase in repo.result("s")["phases"]] == ["up", "collect", "down"]
    assert not (repo.results("s") / "old").exists()
    write(directory, {"scenario.yaml": "typo: 1"})
    repo.run("run", "s").expect(2)
    assert not (repo.results("s") / "result.json").exists()
    assert (repo.results("s") / "notes/mine.txt").read_text() == "precious"


def test_a_directory_of_someone_elses_files_is_refused(repo):
    repo.scenario("s", TRIVIAL)
    mine = write(repo.root / "mine", {"summary.md": "precious"})
    repo.run("run", "s", env={"E2E_RESULTS_DIR": str(mine)}).expect(2, "files that no run made")
    assert [path.read_text() for path in mine.iterdir()] == ["precious"]
    repo.run("run", "s", env={"E2E_RESULTS_DIR": "/proc/results"}).expect(2, "cannot be used for results")


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        ({"run_workload.sh": "true"}, "has nothing to verify"),
        (TRIVIAL | {"verify.sh": "#!/bin/sh\n# later\n"}, "has no commands"),
        (TRIVIAL | {"verify.sh": b"#!/bin/sh\r\nexit 1\r\n"}, "CRLF"),
        (TRIVIAL | {"scenario.yaml": "secrets: [NOT_SET_ANYWHERE]"}, "the secret NOT_SET_ANYWHERE is not set"),
        (TRIVIAL | {"scenario.yaml": "extends: ."}, "break the circle"),
        (TRIVIAL | {"verify.sh": b"# checks\rexit 1\r"}, "CR line endings"),
    ],
    ids=["no check", "empty script", "CRLF", "no secret", "extends itself", "bare CR"],
)
def test_refusals_start_nothing(repo, files, phrase):
    repo.scenario("s", files)
    repo.run("run", "s").expect(2, phrase)
    assert not repo.results("s").exists()


def test_an_unknown_id_is_refused(repo):
    repo.scenario("nginx", TRIVIAL)
    repo.run("run", "ngnix").expect(2, "did you mean 'nginx'")


HANGS = "trap '' TERM; setsid sleep 600 & touch \"$E2E_RESULTS_DIR/began\"; sleep 600"


def test_a_hung_workload_is_an_error_and_its_whole_tree_ends(repo):
    repo.scenario("s", TRIVIAL | {"run_workload.sh": HANGS, "scenario.yaml": "timeouts: {run_workload: 500ms}"})
    repo.run("run", "s").expect(3, "run_workload was stopped at the time limit of 500ms")
    assert not repo.processes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_an_error_for_each_scenario(repo, number):
    repo.scenario("a", TRIVIAL | {"run_workload.sh": HANGS, "down.sh": "sleep 600"})
    repo.scenario("b", TRIVIAL)
    process = repo.spawn("run", "--all")
    eventually((repo.results("a") / "began").exists)
    process.send_signal(number)
    finish(process).expect(128 + number, f"interrupted by {number.name}")
    assert repo.result("a")["status"] == repo.result("b")["status"] == "error"


@pytest.mark.parametrize("victims", [["front"], ["owner"], ["front", "owner"]], ids="+".join)
def test_after_a_kill_nothing_is_left_and_nothing_is_stuck(repo, victims):
    repo.scenario("s", TRIVIAL | {"run_workload.sh": HANGS})
    front = repo.spawn("run", "s")
    eventually((repo.results("s") / "began").exists)
    eventually(lambda: "running" in repo.run("history").out)
    for process in [repo.owner() if victim == "owner" else front for victim in victims]:
        process.kill()
    assert finish(front).code in (-9, 3)
    eventually(lambda: not repo.processes(), 15)
    assert repo.result("s")["status"] == "error"
    assert [entry["status"] for entry in json.loads(repo.run("history", "--json").out)] == ["error"]


def test_the_debug_loop(repo):
    workload = "steps: [{emit: {count: 3, to: {tcp: 'capture:9000'}}}]"
    directory = repo.scenario("s", {"scenario.yaml": SINK + QUICK, "oracle.json": EXACT, "workload.yaml": workload})
    repo.run("run", "s", "--phase", "verify").expect(2, "no run of s is kept")
    repo.run("run", "s", "--phase", "up").expect(0, "nothing was verified")
    assert not repo.result("s")["passed"]
    again = ("run", "s", "--phase", "run_workload", "--phase", "verify")
    repo.run(*again).expect(0, "3 events")
    repo.run(*again).expect(0, "3 events")
    write(directory, {"workload.yaml": workload.replace("count: 3", "count: 2, expect: {seq: 0}")})
    repo.run("clean").expect(0, "nothing to remove")
    repo.run(*again).expect(1, "altered")
    repo.run("down", "s").expect(0, "removed the kept run")
    assert repo.result("s")["status"] == "failed"


def test_repeat_is_red_on_any_failure(repo):
    repo.scenario("s", TRIVIAL | {"verify.sh": 'echo >> count; test "$(wc -l < count)" != 2'})
    repo.run("run", "s", "--repeat", 3).expect(1, "s: 2 of 3 passed (66%)")


def test_two_runs_of_one_scenario_have_their_own_directories(repo):
    both_up = COMMON + 'touch "up-$$"; until [ "$(ls up-* | wc -l)" = 2 ]; do sleep 0.02; done'
    repo.scenario("s", TRIVIAL | {"up.sh": both_up})
    for process in [repo.spawn("run", "s") for _ in range(2)]:
        finish(process).expect(0)
    assert repo.result("s")["id"] != repo.result("s.2")["id"]


def test_inherited_files_and_settings(repo):
    check = 'test "$(cat conf/a conf/b)$WHO$ALSO" = basemine12'
    repo.scenario(
        "_base",
        TRIVIAL | {"verify.sh": check, "conf/a": "base", "conf/b": "base", "scenario.yaml": "env: {WHO: 0, ALSO: 2}"},
    )
    repo.scenario("s", {"conf/b": "mine", "scenario.yaml": "extends: ../_base\nenv: {WHO: 1}"})
    repo.run("run", "s").expect(0)
    assert sorted(os.listdir(repo.e2e / "scenarios")) == ["_base", "s"]


def test_secrets_reach_no_file_or_output_and_the_verdict_stands(repo):
    emit = "steps: [{emit: {fields: {token: '{{ env.TOKEN }}'}, to: {tcp: 'capture:9000'}}}]"
    files = {"oracle.json": EXACT, "workload.yaml": emit, "collect.sh": 'echo "it is $TOKEN"; exit 1'}
    repo.scenario("s", files | {"scenario.yaml": SINK + QUICK + "secrets: [TOKEN]"})
    ran = repo.run("run", "s", env={"TOKEN": 'hunter"2/é'}).expect(3, "it is ***")
    stored = b"".join(path.read_bytes() for path in (repo.e2e / "results").rglob("*") if path.is_file())
    assert b"hunter" not in stored + ran.said.encode()
    assert harness.judge_stored(repo.results("s")).oracle.passed


def test_shell_helpers_wait_and_give_up(repo):
    waits = (
        "(sleep 0.5; echo it came > late) & wait_for_file late 5; cat late; wait_for_http http://127.0.0.1:1 0; echo on"
    )
    repo.scenario("s", TRIVIAL | {"run_workload.sh": COMMON + waits})
    repo.run("run", "s").expect(3, "gave up after 0s waiting for http://127.0.0.1:1")
    assert (repo.results("s") / "logs/run_workload.log").read_text().splitlines()[:-1] == ["it came"]
    repo.scenario("s", {"run_workload.sh": COMMON + "touch empty; wait_for_file empty 0"})
    repo.run("run", "s").expect(3, "waiting for empty to have content")


def test_a_wait_for_this_machine_does_not_go_through_a_proxy(repo, app):
    proxy = {"http_proxy": app.url, "no_proxy": "", "NO_PROXY": ""}
    repo.scenario("s", TRIVIAL | {"run_workload.sh": COMMON + "wait_for_http http://127.0.0.1:1 0"})
    repo.run("run", "s", env=proxy).expect(3, "gave up")


def test_a_full_disk_is_an_error_and_not_a_loss(repo):
    sending(repo, "one.sendall(row(1) + b' ' * 300_000 + row(2))", QUICK, background=False)
    limited = ["bash", "-c", 'ulimit -f 200; exec "$@"', "-", sys.executable, "-m", "harness"]
    repo.run("run", "s", program=limited).expect(3, "cannot write")


def test_json_goes_alone_to_stdout(repo):
    repo.scenario("s", TRIVIAL)
    assert json.loads(repo.run("run", "s", "--json").out)["status"] == "passed"
    assert json.loads(repo.run("list", "--json").out)[0]["family"] == "custom"


def test_a_terminal_gets_live_progress(repo):
    repo.scenario("s", TRIVIAL)
    ours, theirs = pty.openpty()
    process = repo.spawn("run", "s", stdout=theirs, stderr=theirs, stdin=subprocess.DEVNULL, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):
        while True:
            shown += os.read(ours, 4096)
    assert process.wait() == 0
    assert b"run_workload" in shown
    assert b"\x1b[32m\x1b[1mPASSED" in shown


def test_doctor_names_what_is_missing(repo):
    repo.scenario("compose-x", {"compose.yaml": "services: {}"})
    repo.run("doctor", env={"PATH": "/nowhere"}).expect(1, "MISSING Docker engine", "fix: ")


def test_the_python_api(repo):
    write(repo.e2e / "scenarios/s", TRIVIAL | {"verify.sh": "false"})
    began = time.time()
    red = harness.run_scenario("s", repo_root=repo.root)
    assert (red.status, red.started_at >= began) == ("failed", True)
    assert harness.read_result(repo.results("s") / "result.json") == red
    with pytest.raises(harness.Refused):
        harness.run_scenarios(tags=["none"], repo_root=repo.root)
