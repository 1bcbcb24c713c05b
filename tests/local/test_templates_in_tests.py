"""Templates in Tests and fixtures, over real HTTP."""

import re

import pytest
from http_tests import OK, Bench, call, fixture, step


@pytest.fixture
def bench(app):
    return Bench(app)


def test_a_single_expression_keeps_its_type_and_captured_data_is_never_a_matcher(bench, app, monkeypatch):
    monkeypatch.setenv("LIMIT", "3")
    app.state["/data"] = b'{"n": 2, "status": 200, "odd": {"$any": true}}'
    first = step(f"{app.url}/data") | {"capture": {"n": "$.n", "code": "$.status", "odd": "$.odd"}}
    expected = {
        "status": "{{ code }}",
        "body": {"n": "{{ n * 1 }}", "status": {"$gt": "{{ env.LIMIT }}"}, "odd": "{{ odd }}"},
    }
    result = bench.run(
        {"steps": [first, step(f"{app.url}/data", expected)]},
        {"steps": [first, step(f"{app.url}/data", OK | {"body_contains": {"n": "{{ odd }}"}})]},
        {"steps": [first, step(f"{app.url}/data", OK | {"body_contains": {"n": "{{ n }} "}})]},
        {"steps": [first, step(f"{app.url}/data", {"status": "{{ n }}"})]},
    )
    assert [test.status for test in result.tests] == ["passed", "failed", "failed", "error"]


def test_unique_is_new_for_each_execution_and_the_same_within_it(bench, app):
    echoes = step(f"{app.url}/echo", OK | {"body_contains": {"text": "{{ unique }}"}}, "POST", {"text": "{{ unique }}"})
    result = bench.run(echoes, echoes)
    values = {test.request["http"]["text"] for test in result.tests}
    assert result.passed
    assert [bool(re.fullmatch("[a-z][a-z0-9]{11,}", value)) for value in values] == [True, True]


def test_a_fixture_answers_from_the_request(bench):
    answer = {"id": "{{ request.params.id }}", "q": "{{ request.query.q }}", "n": "{{ request.body.n + 1 }}"}
    then = OK | {"body": answer, "headers": {"X-Echo": "{{ request.headers['X-In'] }} {{ request.method }}"}}
    bench.environment(fixture("/charges/{id}", then, "POST"))
    sent, url = {"body": {"n": 1}, "headers": {"X-In": "in"}}, f"{bench.url}/charges/a%20b?q=x"
    echoed = OK | {"body": {"id": "a b", "q": "x", "n": 2}, "headers": {"X-Echo": "in POST"}}
    result = bench.run(
        step(url, echoed, "POST", sent, calls=[call("/charges/{any}", "POST", count=1)]),
        step(url, {"status": 501}, "POST", sent | {"body": {}}),
        step(f"{bench.url}/charges/a/b", {"status": 501}, "POST", sent),
    )
    assert [test.status for test in result.tests] == ["passed", "failed", "failed"]
    assert "cannot answer it" in result.tests[1].cause
