"""Whose a breach is, in whole runs."""

import pytest
from http_tests import Bench, fixture, step
from support import TRIVIAL

import harness

DOCUMENT = """
openapi: 3.0.3
servers: [{url: "https://dep.example%s"}]
paths:
  /count:
    get:
      parameters: [{name: n, in: query, schema: {type: integer}}, {name: api_key, in: query, schema: {minLength: 9}}]
      responses:
        200: {content: {"*/*": {schema: {type: object, properties: {n: {type: integer}}}}}}
  /moved:
    get: {responses: {301: {}}}
"""
SETTINGS = "settle: {quiet: 30ms, deadline: 2s}\nopenapi: {dep: dep.yaml}\n"


@pytest.fixture
def bench(app):
    return Bench(app)


def run(repo, environment, files=(), base="", **specs):
    tests = {f"tests/{name}.json": {"kind": "Test", "spec": spec} for name, spec in specs.items()}
    own = {"environment.yaml": environment.read_bytes(), "scenario.yaml": SETTINGS, "dep.yaml": DOCUMENT % base}
    repo.scenario("s", own | tests | dict(files))
    result = harness.run_scenario("s", repo_root=repo.root)
    return result, {test.test_name: test.cause for test in result.tests}


def test_a_breach_fails_only_the_test_that_it_belongs_to(repo, bench):
    drifted = {"status": 200, "body": {"n": "one"}}
    environment = bench.environment(
        fixture("/count", drifted, query={"n": "2"}),
        fixture("/count", drifted, query={"n": "3"}, times=1),
        fixture("/count", {"status": 503}, query={"n": "4"}),
        fixture("/count", query={"n": "5"}, fault="reset"),
        fixture("/count", {"status": 200, "body": {"n": 1}}),
        fixture("/other"),
    )

    def calling(*urls):
        return bench.via_app([{"url": url} for url in urls])

    result, causes = run(
        repo,
        environment,
        right=calling("/count?n=1", "/count?n=4", "/count?n=5", "/other"),
        own_request=step(f"{bench.url}/count?n=x"),
        call=calling("/count?n=x"),
        secret=calling("/count?api_key=abc"),
        drift=calling("/count?n=2"),
        response=step(f"{bench.url}/count?n=2"),
        retried={"steps": [step(f"{bench.url}/count?n=3") | {"eventually": "2s"}]},
    )
    document = "tests/e2e/scenarios/s/dep.yaml"
    wrong = f'200 to GET /count breaks {document}:8: body.n: expected integer, got "one"'
    assert "query.api_key" in causes["secret"] and '"abc"' not in causes.pop("secret")
    assert causes == {
        "right": "",
        "own_request": "",
        "call": f'the call GET /count to dep breaks {document}:6: query.n: expected integer, got "x"',
        "drift": f"dep's mocked answer {wrong}",
        "response": f"dep's response {wrong}",
        "retried": f"dep's response {wrong}",
    }
    assert result.status == "failed"
    for listed in ("does not describe GET /other", "unlisted status 503", "injected reset"):
        assert listed in "\n".join(result.notes)


def test_a_real_service_behind_a_proxy(repo, bench, app):
    app.state |= {"/count": b'{"n": 1.5}', "headers": {"Content-Type": "application/json"}}
    moved = step(f"{bench.url}/moved", {"status": 200, "url": "/echo"})
    _, causes = run(repo, bench.environment(http_target=app.url), call=bench.via_app([{"url": "/count"}]), moved=moved)
    assert "body.n: expected integer, got 1.5" in causes["call"]
    assert "status: expected 301, got 302" in causes["moved"]


@pytest.mark.parametrize(
    ("query", "base", "status", "said"),
    [
        ("n=1", "", "passed", "verify.sh passed"),
        ("n=x", "", "failed", "outside any test, the call GET /count to dep breaks"),
        ("n=1", "/v1", "error", "dep got only GET /count, while the document has paths as in GET /v1/count"),
        (None, "", "error", "nothing was checked against tests/e2e/scenarios/s/dep.yaml"),
    ],
)
def test_the_run_as_a_whole(repo, bench, query, base, status, said):
    workload = {"run_workload.sh": f"curl -s --noproxy '*' '{bench.url}/count?{query}'"} if query else {}
    result, _ = run(repo, bench.environment(fixture("/count", {"status": 200, "body": {}})), TRIVIAL | workload, base)
    assert result.status == status and said in result.reason, result.reason


def test_a_part_need_not_reach_every_document(repo, bench, app):
    result, _ = run(repo, bench.environment(fixture("/count")), elsewhere=step(f"{app.url}/echo"))
    assert result.status == "error" and "nothing was checked against" in result.reason
    repo.run("run", "s", "--test", "elsewhere").expect(0)


def test_keys_and_paths_are_checked_before_anything_starts(repo):
    settings = "openapi:\n  api: api.yaml\n  apo: api.yaml\n  web: none.yaml\n"
    compose = {"compose.yaml": "include: [web.yaml]\nservices: {api: {image: a}}", "web.yaml": "services: {web: {}}"}
    repo.scenario("s", TRIVIAL | compose | {"scenario.yaml": settings, "api.yaml": DOCUMENT % ""})
    said = "scenario.yaml:3: 'apo' is neither a Compose service nor a boundary of environment.yaml; did you mean 'api'?"
    assert "scenario.yaml:2" not in repo.run("run", "s").expect(2, said, "scenario.yaml:4: there is no file").said
