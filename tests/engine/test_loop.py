"""Edit, save, and see a verdict on the code that was saved."""

import os
import pty
import re
import select
import signal

import pytest
from http_tests import OK, fixture
from stacks import run_in, service, stack
from support import IMAGE, QUICK, edit, eventually, write

pytestmark = pytest.mark.engine
# Each service reads its word once, as it starts.
READS = "cp /app/word /loaded; exec sleep 600"


def environment(text):
    mock = {
        "id": "dep",
        "kind": "http",
        "mode": "mocked",
        "address": "dep:8080",
        "fixtures": [fixture("/", OK | {"text": text})],
    }
    return {"environment.yaml": {"kind": "Environment", "spec": {"services": [mock]}}}


def three_services(repo):
    ready = {"init": True, "healthcheck": {"test": ["CMD", "test", "-s", "/loaded"]}}
    services = {
        "built": {"build": "built", "command": ["sh", "-c", READS], **ready},
        "mounted": service(READS, volumes=["./mounted:/app:ro"], **ready),
        "set": service("echo $$WORD > /loaded; exec sleep 600", environment={"WORD": "old"}, **ready),
    }
    tests = {f"tests/{name}.json": run_in(name, "cat /loaded", "old") for name in services}
    tests["tests/mock.json"] = run_in("built", "curl -s dep:8080", "old")
    files = {"built/Dockerfile": f"FROM {IMAGE}\nCOPY word /app/word", "built/word": "old", "mounted/word": "old"}
    return repo.scenario("s", stack(services) | tests | files | environment("old") | {"scenario.yaml": QUICK})


def test_each_kind_of_edit_takes_effect_under_watch_in_a_terminal(repo):
    directory = three_services(repo)
    ours, theirs = pty.openpty()
    process = repo.spawn("run", "s", "--watch", stdout=theirs, stderr=theirs, env={"COLUMNS": "200", "TERM": "xterm"})

    def next_verdict():
        said = bytearray()
        eventually(
            lambda: (
                said.extend(os.read(ours, 65536) if select.select([ours], [], [], 0.1)[0] else b"")
                or b"Watching for" in said
            ),
            90,
        )
        text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", said.decode())
        return set(re.findall(r"Test (\w+): failed", text)), set(
            re.findall(r"(?:rebuilt|recreated|restarted) \w+(?:, \w+)*", text)
        )

    try:
        assert next_verdict() == (set(), set())
        write(directory, {"mounted/word": "new"})
        assert next_verdict() == ({"mounted"}, {"restarted mounted"})
        edit(directory / "tests/mounted.json", "old", "new")
        assert next_verdict() == (set(), set())
        write(directory, environment("new"))
        assert next_verdict() == ({"mock"}, set())
        write(directory, {"built/word": "new"})
        assert next_verdict() == ({"mock", "built"}, {"rebuilt built", "recreated built"})
        edit(directory / "compose.yaml", '"old"', '"new"')
        assert next_verdict() == ({"mock", "built", "set"}, {"recreated set"})
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_no_verdict_is_given_on_code_that_did_not_load(repo):
    directory = three_services(repo)
    repo.run("run", "s", "--keep").expect(0)
    write(directory, {"built/Dockerfile": f"FROM {IMAGE}\nCOPY absent /app/word"})
    repo.run("run", "s", "--phase", "verify").expect(2, "have changed since the workload")
    for _ in range(2):
        repo.run("run", "s", "--test", "built").expect(3, "building built failed")
    write(directory, {"built/Dockerfile": f"FROM {IMAGE}\nCOPY word /app/word", "built/word": "new"})
    repo.run("run", "s", "--test", "built").expect(1, 'got "new"')
    repo.run("down").expect(0)


def test_neither_a_copy_nor_an_anonymous_volume_keeps_old_code(repo):
    app = {"build": "app", "command": ["sleep", "600"], "volumes": ["/app", "./dist:/dist", "./db.sqlite3:/db"]}
    files = {
        "app/Dockerfile": f"FROM {IMAGE}\nCOPY word /app/word",
        "app/word": "old",
        "dist/a.js": "1",
        "db.sqlite3": "mine",
    }
    write(repo.root, stack({"app": app}) | files)
    repo.scenario(
        "s", {"scenario.yaml": "compose: {}", "tests/t.json": run_in("app", "echo > /db; cat /app/word", "old")}
    )
    repo.run("run", "s", "--keep").expect(0)
    write(repo.root, {"app/word": "new"})
    repo.run("run", "s", "--keep").expect(1, 'got "new"')
    write(repo.root, {"dist/a.js": "2"})
    repo.run("run", "s", "--keep").expect(2, "code has changed in a mount")
    repo.run("down").expect(0)
    assert (repo.root / "db.sqlite3").read_text() == "mine"


def test_what_a_service_logged_is_shown_under_the_red_test(repo):
    def logs(line, code):
        return run_in("app", f"echo {line} > /proc/1/fd/1; exit {code}", "")

    tests = {"tests/a.json": logs("KeyError-7", 1), "tests/b.json": logs("$(seq 3) | seq 500", 0)}
    repo.scenario("s", stack({"app": service()}) | tests)
    assert (
        "499"
        not in repo.run("run", "s").expect(1, "What app logged meanwhile", "| KeyError-7").said.partition("Tests")[0]
    )
    assert repo.result("s")["tests"][0]["logs"] == {"app": "KeyError-7"}


def test_a_command_takes_input_variables_and_a_user_and_gives_json(repo):
    request = {
        "service": "app",
        "command": 'echo "{\\"in\\": \\"$(cat)\\", \\"v\\": \\"$V\\", \\"id\\": $(id -u)}"',
        "stdin": "a",
        "env": {"V": "b c"},
        "user": "7",
    }
    expectations = [{"body": {"in": "a", "v": "b c", "id": 7}}, {"body_contains": {"id": 0}}]
    tests = {
        f"tests/{n}.json": {"kind": "Test", "spec": {"request": {"exec": request}, "expect": {"exec": one}}}
        for n, one in enumerate(expectations)
    }
    repo.scenario("s", stack({"app": service()}) | tests)
    repo.run("run", "s").expect(1, "1 of 2 tests failed: 1: body.id: expected 0, got 7")
