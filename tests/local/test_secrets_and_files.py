"""No credential is shown, and no file of the user's is replaced."""

from base64 import b64encode
from pathlib import Path

import pytest
from http_tests import OK, Bench, fixture, step
from support import EXACT, QUICK, SINK, write


@pytest.fixture
def bench(app):
    return Bench(app)


def test_credentials_are_learned_from_every_call_url_and_emit(repo, bench, app):
    secrets = [
        f"{kind}-{n}-hush" for n, kind in enumerate(["start", "key", "url", "emit", "query", "basic", "database"])
    ]
    many = [f"many-{number:03}-hush" for number in range(300)]
    basic = b64encode(f"user:{secrets[5]}".encode()).decode()
    calls = [f"Authorization: Bearer {secrets[0]}", f"X-Api-Key: {secrets[1]}", f"Authorization: Basic {basic}"]
    curls = " --next ".join(
        f'-s -H "{header}" "$E2E_SERVICE_DEP/a"' for header in [*calls, *(f"Cookie: id={one}" for one in many)]
    )
    request = {"url": f"{app.url}/echo?access_token={secrets[4]}", "headers": {"X-Auth-Token": secrets[3]}}
    files = {
        "environment.yaml": bench.environment(fixture("/a")).read_bytes(),
        "up.sh": f"curl {curls}; echo {' '.join(secrets[:6] + many)} postgres://app:{secrets[6]}@db/app",
        "workload.yaml": {"steps": [{"emit": {"to": {"http": request}}}]},
        "tests/t.json": {"kind": "Test", "spec": step(f"http://me:{secrets[2]}@{bench.address}/a", {"status": 201})},
    }
    repo.scenario("s", files | {"scenario.yaml": QUICK})
    said = repo.run("run", "s", env={"GITHUB_ACTIONS": "true"}).expect(1, "postgres://app:***").said
    stored = b"".join(path.read_bytes() for path in (repo.e2e / "results").rglob("*") if path.is_file())
    assert b"hush" not in stored + said.encode()


def test_a_masked_finding_stays_readable(bench):
    bench.environment(
        fixture("/a", OK | {"headers": {"Set-Cookie": "session=ann; Path=/", "Authorization": "Bearer bob"}})
    )
    expected = {"Set-Cookie": {"$regex": "HttpOnly"}, "Authorization": "Basic eve"}
    result = bench.run(step(f"{bench.url}/a", OK | {"headers": expected}), results_dir="out")
    cookie, bearer = (deviation.message for deviation in result.tests[0].deviations)
    assert cookie.startswith('headers.Set-Cookie: expected {"$regex":"HttpOnly"}, got "session=***')
    assert (cookie.endswith('***; Path=/"'), '"Basic ***' in bearer, '"Bearer ***' in bearer) == (True, True, True)
    stored = "".join(path.read_text() for path in Path("out").iterdir())
    assert [secret for secret in ("=ann", " bob", " eve") if secret in stored] == []


TEST = ["test", "tests/t.json", "--env=env.json", "--results-dir=out"]
ORACLE = ["oracle", "--config=o.json", "--expected=r.ndjson", "--actual=r.ndjson", "--results-dir=out"]
REPORT = ["report", "nothing", "--output=out"]


@pytest.mark.parametrize(
    ("command", "name"),
    [(TEST, "ca.pem"), (TEST, "calls.ndjson"), (TEST, "junit.xml"), (ORACLE, "actual_rows.json"), (ORACLE, "report.html"), (REPORT, "report.json"), (REPORT, "summary.md")],
    ids=lambda value: value if isinstance(value, str) else value[0],
)  # fmt: skip
def test_a_command_replaces_its_own_files_and_no_others(repo, bench, command, name):
    test = {"kind": "Test", "spec": step(f"https://{bench.address}/a")}
    environment = bench.environment(fixture("/a"), tls=True).read_bytes()
    write(repo.root, {"tests/t.json": test, "env.json": environment, "o.json": EXACT, "r.ndjson": '{"a": 1}'})
    command = [*command, *["--quiet=0"] * (command is TEST)]
    assert repo.run(*command).code == repo.run(*command).code != 2
    write(repo.root, {f"out/{name}": "mine"})
    repo.run(*command).expect(2, f"{name}: is not the harness's")
    assert (repo.root / "out" / name).read_text() == "mine"


def test_an_emitted_key_with_a_dollar_is_data(repo):
    steps = "steps: [{emit: {fields: {q: {$literal: {$any: true}}}, to: {tcp: 'capture:9000', line: '%s'}}}]"
    row = '{"scenario": "s", "source_id": "app", "event_id": "{{ event_id }}", "seq": {{ seq }}, "q": %s }'
    for sent, code in (("{{ q | tojson }}", 0), ("1", 1)):
        repo.scenario("s", {"scenario.yaml": SINK + QUICK, "oracle.json": EXACT, "workload.yaml": steps % (row % sent)})
        repo.run("run", "s").expect(code)
