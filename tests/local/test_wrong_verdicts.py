"""Ways in which a run could be green, lose a file or show a secret, where it must not."""

import json
import signal
import sys

import pytest
from support import COMMON, EXACT, QUICK, SINK, TRIVIAL, eventually, finish, write

import harness

SENT = "{emit: {count: 2, to: {tcp: 'capture:9000'}}}"
LOST = "{emit: {count: 2, to: {file: nowhere}}}"
FAST = SINK + "settle: {quiet: 50ms, deadline: 400ms}\n"


def events(*steps, **files):
    base = {"scenario.yaml": FAST, "oracle.json": EXACT, "workload.yaml": f"steps: [{', '.join(steps)}]"}
    return base | {name.replace("_sh", ".sh"): COMMON + script for name, script in files.items()}


def expecting(app, status, **more):
    return {
        "kind": "Test",
        "spec": {
            "request": {"http": {"method": "GET", "url": app.url + "/page"}},
            "expect": {"http": {"status": status, **more}},
        },
    }


@pytest.mark.parametrize(
    ("files", "code", "phrase"),
    [
        (events(SENT, "{rotate: none}", run_workload_sh="run_default_phase run_workload || true"), 3, "hit nothing"),
        (
            events(
                SENT.replace("2,", "99, rate: 10,"),
                run_workload_sh='run_default_phase run_workload & wait_for_file "$E2E_RESULTS_DIR/captured.ndjson"',
            ),
            3,
            "ended before the default workload",
        ),
        (events(SENT, "{wait: {rows: 3}}", run_workload_sh="run_default_phase run_workload"), 1, "waited for 3 rows"),
        (
            events(
                SENT, run_workload_sh='echo [] > "$E2E_RESULTS_DIR/expected_rows.json"; run_default_phase run_workload'
            ),
            3,
            "would replace",
        ),
        (events(SENT) | {"expected_rows.json": []}, 2, "would be passed over"),
        (
            events(SENT.replace("2,", "2, expect: {card: x},"))
            | {"oracle.json": {"policy": "exact_once_ordered", "compare_keys": ["seq"]}},
            2,
            "does not compare 'card'",
        ),
        (TRIVIAL | {"verify.sh": COMMON + "run_default_phase verify"}, 3, "has no oracle.json"),
        (TRIVIAL | {"oracle.yaml": EXACT}, 2, "name it oracle.json"),
        (TRIVIAL | {"Down.sh": "true"}, 2, "name it down.sh"),
        (events(SENT) | {"verify.py": "exit(1)"}, 2, "call it from verify.sh"),
        (events(SENT) | {"test/a.yaml": "kind: Test"}, 2, "move it to tests/"),
        (events(SENT) | {"specs/a.json": {"spec": {}, "kind": "Test"}}, 2, "a.json:1: is a Test that nothing runs"),
        (events(SENT) | {"tests/a.yaml.txt": "kind: Test"}, 2, "is a Test that nothing runs"),
        (TRIVIAL | {"a/b/c.yml": "kind: Environment\n---\nkind: Test"}, 2, "c.yml:3: is a Test that nothing runs"),
        (events(SENT) | {"tests/.a.yaml": "kind: Test"}, 2, "is a Test that nothing runs"),
        (events(SENT, run_workload_sh="true"), 3, "workload.yaml was not run"),
        (
            events(
                SENT.replace("2,", "2, fields: {level: INFO},"),
                SENT.replace("2,", "2, expect: false, fields: {level: DEBUG},"),
            )
            | {"oracle.json": {"policy": "exact_once_ordered", "selector": {"field": "level", "value": "INFO"}}},
            1,
            "2 rows arrived that nobody expected",
        ),
        (
            events(SENT, SENT.replace("2,", "1, expect: false, source_id: b,"))
            | {"oracle.json": {"policy": "at_least_once_unordered", "identity_keys": ["seq"], "compare_keys": ["seq"]}},
            3,
            "a forbidden event has the identity of an expected one",
        ),
    ],
    ids=[
        "a failed workload ignored",
        "a workload left running",
        "an unmet wait",
        "expected rows replaced",
        "expected rows passed over",
        "a field not compared",
        "no oracle to call",
        "oracle.yaml",
        "Down.sh",
        "verify.py",
        "test/",
        "specs/",
        "a wrong suffix",
        "deep, beside verify.sh",
        "a hidden file",
        "a workload not run",
        "a forbidden event outside the selector",
        "a forbidden event with a taken identity",
    ],
)
def test_a_check_is_never_switched_off_quietly(repo, files, code, phrase):
    repo.scenario("s", files)
    repo.run("run", "s").expect(code, phrase)


def test_what_only_looks_like_a_test_is_left_alone(repo):
    example = "Write one like this:\n\n```yaml\nkind: Test\n```\n"
    others = {
        "tests/_later/a.yaml": "kind: Test",
        "chainsaw.yaml": "apiVersion: a/v1\nkind: Test",
        "tests/README.md": example,
    }
    repo.scenario("s", events(SENT) | others | {"tests/a.yaml~": "kind: Test"})
    repo.run("run", "s").expect(0)


def test_a_row_without_its_newline_on_an_open_connection_counts_in_a_kept_run(repo):
    again = """(printf '{"scenario": "s", "source_id": "app", "event_id": "s:1", "seq": 1}'; touch sent; sleep 60) > "/dev/tcp/${E2E_SINK_CAPTURE/://}" & until [ -e sent ]; do sleep 0.02; done"""
    repo.scenario("s", events(SENT, up_sh=again))
    repo.run("run", "s", "--keep").expect(1, "1 duplicate row")
    repo.run("down").expect(0)


def test_what_is_inherited_gives_way_and_is_never_written_through_a_link(repo):
    repo.scenario(
        "_base", events(SENT, run_workload_sh="exit 1") | {"conf/a": "base", "scenario.yaml": FAST + "secrets: [A]"}
    )
    directory = repo.scenario(
        "s", {"scenario.yaml": "extends: ../_base\nsecrets: [B]", "workload.yaml": f"steps: [{LOST}]"}
    )
    (directory / "conf").symlink_to(write(repo.root / "conf", {"a": "mine"}))
    repo.run("run", "s", env={"B": "b"}).expect(2, "the secret A is not set")
    repo.run("run", "s", env={"A": "a-secret", "B": "b-secret"}).expect(1, "never arrived")
    assert (repo.root / "conf/a").read_text() == "mine"


def test_tests_behind_a_link_count(repo, app):
    directory = repo.scenario("s", {"tests/good.json": expecting(app, 200)})
    (directory / "tests/more").symlink_to(write(repo.root / "more", {"bad.json": expecting(app, 500)}))
    (repo.root / "more/again").symlink_to(directory / "tests")
    repo.run("run", "s").expect(1, "1 of 2 tests failed")


def test_a_kept_run_judges_its_files_as_they_are_now(repo, app):
    rewrites = """echo '{"a": 1}' > "$E2E_RESULTS_DIR/captured.ndjson" """
    files = {
        "tests/t.json": expecting(app, 200),
        "oracle.json": EXACT,
        "expected_rows.json": [{"a": 1}],
        "scenario.yaml": QUICK,
    }
    directory = repo.scenario("s", files | {"run_workload.sh": rewrites})
    repo.run("run", "s", "--keep").expect(0)
    repo.run("run", "s", "--phase", "run_workload", "--phase", "verify").expect(0)
    write(directory, {"tests/t.json": expecting(app, 500), "expected_rows.json": [{"a": 2}]})
    repo.run("run", "s", "--phase", "verify").expect(1, "never arrived", "expected 500")
    repo.run("run", "s", "--phase", "up").expect(2, "kept already")
    write(directory, {"scenario.yaml": "env: {A: b}"})
    repo.run("run", "s", "--phase", "verify").expect(2, "have changed")
    repo.run("down").expect(0)


def test_a_part_of_a_run_shows_a_red_test_and_never_stores_a_pass(repo, app):
    directory = repo.scenario("s", events(LOST) | {"tests/t.json": expecting(app, 200)})
    repo.run("run", "s", "--phase", "up", "--phase", "run_workload").expect(0, "nothing was verified")
    assert repo.result("s")["reason"] == "the run never reached verify"
    write(directory, {"tests/t.json": expecting(app, 500)})
    repo.run("run", "s", "--phase", "run_workload").expect(1, "expected 500")
    repo.run("down").expect(0)
    assert "killed" not in repo.run("history", "--kind", "test").out


def test_judging_again_does_not_forget_what_else_was_wrong(repo):
    repo.scenario("s", events(SENT, LOST, verify_sh="run_oracle_verify || true; echo corrupt; exit 1"))
    repo.run("run", "s").expect(1)
    write(repo.results("s"), {"oracle.json": {"policy": "at_most_once", "max_missing_rows": 2}})
    repo.run("oracle", repo.results("s")).expect(1, "corrupt")
    repo.scenario("t", events(SENT))
    repo.run("run", "t", "--phase", "up", "--phase", "run_workload", "--phase", "down").expect(0)
    repo.run("oracle", repo.results("t")).expect(3, "never reached verify")


def test_a_tolerated_loss_is_still_awaited(repo):
    send = 'send() { printf \'{"event_id": %s}\\n\' "$@" > "/dev/tcp/${E2E_SINK_CAPTURE/://}"; }\n'
    files = {
        "expected_rows.json": [{"event_id": 1}, {"event_id": 2}],
        "oracle.json": {"policy": "at_most_once", "max_missing_rows": 1},
    }
    repo.scenario("s", files | {"scenario.yaml": SINK, "run_workload.sh": send + "send 1; (sleep 1; send 2 2) &"})
    repo.run("run", "s").expect(1, "1 duplicate")


@pytest.mark.parametrize("command", [["test", "none.yaml"], ["oracle", "--config=a", "--expected=b", "--actual=c"]])
def test_a_standalone_command_spares_reports_that_are_not_ours(repo, command):
    write(repo.root, {"out/summary.md": "precious"})
    repo.run(*command, "--results-dir=out").expect(2, "would be replaced")
    assert [path.read_text() for path in (repo.root / "out").iterdir()] == ["precious"]


def test_long_and_numeric_secrets(repo, app):
    secrets = {"LONG": "".join(f"k{n * 7919}" for n in range(70)), "PIN": "482913", "SMALL": "1234"}
    app.state["/page"] = b'{"pin": 482913}'
    settings = SINK + QUICK + "secrets: [LONG, PIN, SMALL]"
    files = events(SENT.replace("2,", "2000,"), verify_sh='run_oracle_verify; echo "bad $LONG"; exit 1')
    directory = repo.scenario("s", files | {"scenario.yaml": settings, "tests/t.json": expecting(app, 200, body={})})
    said = repo.run("run", "s", env=secrets).expect(1).said
    said += "".join(path.read_text(errors="replace") for path in (repo.e2e / "results").rglob("*.*"))
    assert harness.judge_stored(repo.results("s")).oracle.passed
    write(directory, {"tests/t.json": json.dumps(expecting(app, 200)).replace(app.url, "{{ env.LONG }}")})
    said += repo.run("run", "s", env=secrets).expect(2).said
    assert [part for part in (secrets["LONG"][:20], secrets["LONG"][200:220], "482913") if part in said] == []


KILLS_ITS_OWNER = "kill -9 $PPID; sleep 5"


def test_a_killed_run_takes_no_other_result_for_its_own_and_keeps_its_verdict(repo):
    repo.scenario("green", TRIVIAL)
    repo.run("run", "green").expect(0)
    repo.scenario(
        "a", TRIVIAL | {"run_workload.sh": f'cp ../../results/green/result.json "$E2E_RESULTS_DIR"; {KILLS_ITS_OWNER}'}
    )
    repo.run("run", "a").expect(3, "killed before it had a verdict")
    repo.scenario("b", TRIVIAL | {"verify.sh": "echo wrong; false", "down.sh": KILLS_ITS_OWNER})
    repo.run("run", "b").expect(1, "wrong", "killed before it had tidied up")


def test_down_waits_for_a_run_that_is_tidying_up(repo):
    repo.scenario(
        "s",
        TRIVIAL | {"run_workload.sh": 'touch "$E2E_RESULTS_DIR/a:b"; sleep 600', "down.sh": "touch began; sleep 600"},
    )
    front = repo.spawn("run", "s", env={"GITHUB_ACTIONS": "true"})
    eventually((repo.results("s") / "a:b").exists)
    front.kill()
    finish(front)
    eventually((repo.e2e / "scenarios/s/began").exists)
    repo.run("down", "s").expect(0)
    assert "down was stopped at the time limit of 2.5s" in [
        trouble["message"] for trouble in repo.result("s")["troubles"]
    ]
    assert (repo.results("s") / "a_b").exists()


def test_a_closed_pipe_ends_the_run_and_is_not_a_pass(repo):
    repo.scenario("s", TRIVIAL | {"run_workload.sh": "sleep 0.5"})
    repo.run("-c", "set -o pipefail; harness run s 2>&1 | head -1", program=["bash"]).expect(141)


def test_the_api_neither_waits_for_itself_nor_ignores_ctrl_c(repo):
    repo.scenario("s", events("{wait: {http: 'http://127.0.0.1:19999'}}") | {"tests/_none": "", "verify.sh": "false"})
    with harness.start_scenario("s", repo_root=repo.root), pytest.raises(harness.RunError, match="this same caller"):
        harness.start_scenario("s", repo_root=repo.root).__enter__()
    repo.scenario("slow", TRIVIAL | {"up.sh": "touch began; sleep 600"})
    process = repo.spawn("-c", "import harness\nwith harness.start_scenario('slow'): pass", program=[sys.executable])
    eventually((repo.e2e / "scenarios/slow/began").exists)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in finish(process).err
    assert "interrupted by SIGINT" in repo.result("slow")["reason"]


def test_a_part_of_a_run_that_is_killed_does_not_exit_0(repo):
    repo.scenario("s", TRIVIAL | {"up.sh": KILLS_ITS_OWNER})
    repo.run("run", "s", "--phase", "up").expect(3, "killed before it had a verdict")


def test_junit_is_not_green_for_a_run_that_never_reached_verify(repo, app):
    repo.scenario("s", events(LOST) | {"tests/t.json": expecting(app, 200)})
    repo.run("run", "s", "--phase", "up", "--phase", "run_workload", "--phase", "down").expect(0)
    assert '<error message="the run never reached verify"' in (repo.results("s") / "junit.xml").read_text()


def test_a_merged_report_spares_reports_that_are_not_ours(repo):
    write(repo.root, {"out/summary.md": "precious"})
    repo.run("report", "nowhere", "--output=out").expect(2, "would be replaced")
    assert [path.read_text() for path in (repo.root / "out").iterdir()] == ["precious"]
