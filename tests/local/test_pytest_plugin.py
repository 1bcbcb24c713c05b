import subprocess
import sys

import pytest
from support import QUICK, ROOT, TRIVIAL, Ran, write

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--strict-markers"]


def test_scenarios_are_items(repo):
    repo.scenario("good", TRIVIAL | {"scenario.yaml": "tags: [smoke]"})
    repo.scenario("bad", TRIVIAL | {"verify.sh": "echo it is wrong; exit 1", "scenario.yaml": "tags: [xfail]"})
    repo.scenario("broken", {"scenario.yaml": "typo: 1"})
    repo.scenario("_base", TRIVIAL)
    where = "tests/e2e/scenarios"
    repo.run(where, "-n", 2, program=PYTEST).expect(1, "2 failed, 1 passed", "it is wrong", "unknown key 'typo'")
    repo.run(where, "-m", "smoke", program=PYTEST).expect(0, "1 passed, 2 deselected")
    repo.run(where, "-k", "good", program=PYTEST).expect(0, "1 passed, 2 deselected")
    repo.run(f"{where}/good", program=PYTEST).expect(0, "1 passed")


def test_an_unrelated_run_is_unchanged_and_loads_nothing(repo):
    repo.scenario("bad", TRIVIAL | {"verify.sh": "false"})
    check = "import sys\ndef test_it():\n    assert {m for m in sys.modules if m.startswith(('harness', 'pytest_scenario', 'msgspec', 'yaml'))} == {'pytest_scenario_harness'}"
    write(repo.root, {"test_own.py": check})
    repo.run(program=PYTEST).expect(0, "1 passed")


@pytest.mark.parametrize("place", ["harness.py", "tests/e2e/scenarios/login/harness.py"])
def test_another_project_may_have_its_own_harness_and_scenarios(tmp_path, place):
    check = "import harness\ndef test_it():\n    assert harness.THEIRS"
    write(tmp_path, {place: "THEIRS = True", "tests/e2e/scenarios/login/test_login.py": check})
    ran = subprocess.run([*PYTEST, "tests/e2e/scenarios"], cwd=tmp_path, capture_output=True, text=True)
    Ran(ran.returncode, ran.stdout, ran.stderr).expect(0, "1 passed")


def test_the_fixture_gives_a_running_scenario(repo):
    environment = (ROOT / "tests/e2e/scenarios/local-quotes/environment.yaml").read_text()
    repo.scenario("s", TRIVIAL | {"environment.yaml": environment, "scenario.yaml": QUICK})
    repo.scenario("no-start", TRIVIAL | {"up.sh": "echo no luck; exit 1"})
    tests = """
    import http.client

    def get(running, path):
        connection = http.client.HTTPConnection(*running.address("rates", 8080))
        connection.request("GET", path)
        return connection.getresponse().status

    def test_calls(start_scenario):
        running = start_scenario("s")
        assert get(running, "/rates/EUR") == 200
        assert [call.summary for call in running.calls("rates", at_least=1)] == ["GET /rates/EUR"]
        assert running.env["SCENARIO_ID"] == "s"

    def test_a_miss(start_scenario):
        assert get(start_scenario("s"), "/other") == 501

    def test_no_start(start_scenario):
        start_scenario("no-start")
    """
    write(repo.root, {"test_own.py": tests})
    repo.run(program=PYTEST).expect(1, "1 failed, 2 passed, 1 error", "no fixture for GET /other", "no luck")
