"""Cases, shared steps, a Test's own fixtures, hooks, captures and the other keys of API suites."""

import json
import ssl
import threading

import pytest
import trustme
from http_tests import OK, Bench, call, fixture, step
from servers import App, Server
from support import QUICK, write

import harness

HOSTILE = "a b&c=d/\"'$(touch x)#é"


@pytest.fixture
def bench(app):
    return Bench(app)


def outcomes(result):
    assert result.tests, result.reason
    return {test.test_name: (test.error and "error") or [d.field for d in test.deviations] for test in result.tests}


def echo(app, text, **more):
    return step(f"{app.url}/echo", OK | {"body_contains": {"text": text}}, "POST", {"text": text}) | more


def test_each_case_is_an_execution_with_values_of_its_own(bench, app):
    cases = [
        {"name": "z", "path": "echo", "status": 200},
        {"name": "a", "path": "moved", "status": 302},
        {"path": "echo", "status": 404},
    ]
    result = bench.run({"cases": cases, **step(app.url + "/{{ path }}", {"status": "{{ status }}"})})
    assert list(outcomes(result).items()) == [("t000[z]", []), ("t000[a]", []), ("t000[3]", ["status"])]


def test_shared_steps_take_values_and_hand_their_captures_on(bench, app):
    inner = [{"name": "keep", **echo(app, "{{ word }}"), "capture": {"said": "$.text"}}]
    write("tests", {"_steps/inner.json": {"kind": "Steps", "spec": {"steps": inner, "with": {"word": "usual"}}}})
    write(
        "tests",
        {
            "_steps/outer.json": {
                "kind": "Steps",
                "spec": {"steps": [{"use": "inner.json", "with": {"word": "<{{ word }}>"}}]},
            }
        },
    )
    use = {"use": "_steps/outer.json", "with": {"word": HOSTILE}}

    def then(wanted):
        return {
            "name": "again",
            **step(f"{app.url}/echo", OK | {"body_contains": {"text": wanted}}, "POST", {"text": "{{ said }}"}),
        }

    result = bench.run(
        {"steps": [use, then(f"<{HOSTILE}>")]},
        {"steps": [use, then("other")]},
        {"steps": [{"use": "_steps/inner.json"}, then("usual")]},
    )
    assert list(outcomes(result).values()) == [[], ["body.text"], []]
    assert result.tests[1].step == "again"


def test_a_red_step_is_pointed_at_in_its_own_file(repo, app):
    write(repo.root, {"t.yaml": "kind: Test\nspec:\n  steps:\n    - use: _s.yaml\n"})
    ask = "request: {http: {method: GET, url: '%s'}}" % app.url  # noqa: UP031
    steps = "".join(f"    - name: to {n}\n      {ask}\n      expect: {{http: {{status: {n}}}}}\n" for n in (200, 201))
    write(repo.root, {"_s.yaml": f"kind: Steps\nspec:\n  steps:\n{steps}"})
    repo.run("test", "t.yaml").expect(1, "failed in step 2 (to 201)", "_s.yaml:7")


def test_a_value_that_is_handed_on_still_names_its_calls(bench):
    bench.environment(fixture("/mail", method="POST"))
    sends = bench.via_app(
        [{"url": "/mail", "body": {"to": "{{ who }}"}}],
        calls=[call("/mail", "POST", count=1, body={"to": "{{ who }}"})],
    )
    result = bench.run({"cases": [{"who": "a{{ unique }}"}, {"who": "b{{ unique }}"}], **sends})
    assert (result.passed, result.closing.tests_by_timing) == (True, 0), result.reason


def test_finally_always_runs_and_a_skipped_test_never_does(bench, app):
    count = step(f"{app.url}/count")
    result = bench.run(
        {**step(app.url, {"status": 500}), "finally": [count]},
        {**step("http://127.0.0.1:1"), "finally": [step(app.url, {"status": 500}), count]},
        {**step(app.url), "finally": [step(app.url, {"status": 500}), count]},
        {**count, "skip": "not yet built"},
    )
    assert (list(outcomes(result).values()), app.state["count"]) == ([["status"], "error", ["status"]], 3)
    assert result.skipped == {"t003": "not yet built"}


def test_tidying_up_hides_no_late_call(bench, app):
    bench.environment(fixture("/pay", method="POST"))
    late = [{"url": "/pay", "body": {"id": "{{ unique }}"}, "after": 0.3}]
    never = bench.via_app(late, calls=[call("/pay", "POST", count=0, body={"id": "{{ unique }}"})])
    assert outcomes(bench.run(never | {"finally": [step(app.url)]}, quiet=0.5)) == {"t000": ["calls.dep.count"]}


@pytest.mark.parametrize(("count", "fields"), [(1, ["calls.dep.count"]), (0, [])])
def test_a_call_that_tidying_up_makes_is_not_the_tests(bench, app, count, fields):
    bench.environment(fixture("/audit"))
    test = step(app.url, calls=[call("/audit", count=count)]) | {"finally": [step(f"{bench.url}/audit")]}
    assert outcomes(bench.run(test)) == {"t000": fields}


def test_a_tests_fixture_follows_its_captures(bench, app):
    bench.environment(fixture("/a/{id}", {"status": 500}))
    steps = [
        one for word in "xy" for one in (echo(app, word, capture={"said": "$.text"}), step(bench.url + "/a/{{ said }}"))
    ]
    spec = {"fixtures": {"dep": [fixture("/a/{{ said }}")]}, "steps": steps[:3], "finally": steps[3:]}
    assert outcomes(bench.run(spec)) == {"t000": []}


def test_a_tests_own_fixtures_come_first_and_end_with_it(bench, app):
    bench.environment(fixture("/a/{id}", OK | {"text": "shared"}))
    own = {
        "dep": [
            fixture("/a/{{ said }}", {"status": "{{ status }}", "text": "{{ said }} {{ request.method }}"}, times=1)
        ]
    }
    steps = [
        echo(app, "x", capture={"said": "$.text"}),
        step(f"{bench.url}/a/x", {"status": 503, "text": "x GET"}),
        step(f"{bench.url}/a/x", OK | {"text": "shared"}),
    ]
    result = bench.run({"cases": [{"status": 503}, {"status": 500}], "fixtures": own, "steps": steps}, steps[2])
    assert list(outcomes(result).values()) == [[], ["status"], []]


@pytest.mark.parametrize(("made", "fields"), [(0, ["calls.dep.count"]), (1, []), (2, []), (3, ["calls.dep.count"])])
def test_a_count_may_be_a_range(bench, made, fields):
    bench.environment(fixture("/a"))
    result = bench.run(bench.via_app([{"url": "/a"}] * made, calls=[call("/a", count={"$gte": 1, "$lt": 3})]))
    assert outcomes(result) == {"t000": fields}


CAPTURES = {
    "a filter": ("$.items[?@.price > 5].id", 2),
    "an exact decimal": ("$.items[?@.id == 1].price", 1.1),
    "several": ("$.items[*].id", [1, 2]),
    "a group": ({"regex": "token=(\\w+)"}, "abc"),
    "a header": ({"regex": "=([^;]+)", "in": "headers.Link"}, "2"),
    "no match": ({"regex": "absent"}, None),
    "no item": ("$.items[?@.id == 3]", None),
}


@pytest.mark.parametrize("name", CAPTURES)
def test_captures(bench, app, name):
    capture, value = CAPTURES[name]
    app.state |= {
        "/page": b'{"items": [{"id": 1, "price": 1.10}, {"id": 2, "price": 9}], "link": "?token=abc"}',
        "headers": {"Link": "page=2; next"},
    }
    result = bench.run(
        {
            "steps": [
                step(f"{app.url}/page") | {"capture": {"v": capture}},
                step(f"{app.url}/keep", OK, "POST", {"body": ["{{ v }}"]}),
            ]
        }
    )
    assert outcomes(result) == {"t000": [] if value else ["capture.v"]}
    assert json.loads(app.state.get("/kept", "[null]")) == [value]


@pytest.mark.parametrize(("pattern", "fields"), [("go to (.*)", []), ("absent", ["capture.said"])])
def test_a_capture_from_a_call_stays_text_in_a_url_a_form_and_json(bench, app, pattern, fields):
    bench.environment(fixture("/mail", method="POST"), fixture("/back", method="POST"))
    mail = call("/mail", "POST") | {"capture": {"said": {"regex": pattern, "in": "$.text"}}}
    as_form = call("/back", "POST", query={"q": HOSTILE}, form={"f": HOSTILE})
    steps = [
        bench.via_app([{"url": "/mail", "body": {"text": f"go to {HOSTILE}"}}], calls=[mail]),
        step(bench.url + "/back?q={{ said }}", OK, "POST", {"form": {"f": "{{ said }}"}}, calls=[as_form]),
        step(
            bench.url + "/back",
            OK,
            "POST",
            {"body": '{"j": "{{ said }}"}'},
            calls=[call("/back", "POST", body={"j": HOSTILE})],
        ),
    ]
    assert outcomes(bench.run({"steps": steps})) == {"t000": fields}


def test_uploads_and_bodies_from_files(bench):
    write("tests", {"_data/a.png": bytes(range(256)), "_data/b.png": bytes(range(255))})
    bench.environment(fixture("/up", method="POST"))
    parts = {"multipart": {"title": HOSTILE, "photo": {"file": "_data/a.png"}}}

    def upload(sent, **seen):
        return step(f"{bench.url}/up", OK, "POST", sent, calls=[call("/up", "POST", **seen)])

    result = bench.run(
        upload(parts, **parts, text={"$contains": 'filename="a.png"\r\nContent-Type: image/png'}),
        upload(parts, multipart={"photo": {"file": "_data/b.png"}}),
        upload({"body_file": "_data/a.png"}, body_file="_data/a.png", headers={"Content-Type": "image/png"}),
        upload({"body_file": "_data/a.png"}, body_file="_data/b.png"),
    )
    assert [test.status for test in result.tests] == ["passed", "failed", "passed", "failed"]


def test_a_request_says_whom_it_trusts(bench):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    write("tests", {"_ca.pem": authority.cert_pem.bytes(), "_other.pem": trustme.CA().cert_pem.bytes()})
    with Server(("127.0.0.1", 0), App) as server:
        server.state, server.socket = {}, context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        trusts = [{"tls": {"ca_file": "_ca.pem"}}, {"tls": {"insecure": True}}, {"tls": {"ca_file": "_other.pem"}}, {}]
        result = bench.run(*(step(f"https://127.0.0.1:{server.server_port}/", request=trust) for trust in trusts))
        server.shutdown()
    assert list(outcomes(result).values()) == [[], [], "error", "error"]


def test_a_test_of_one_step_may_be_repeated(bench, app):
    assert outcomes(bench.run(step(f"{app.url}/count", OK | {"text": "3"}) | {"eventually": "5s"})) == {"t000": []}


def test_within(bench):
    bench.environment(fixture("/a", delay="100ms"))
    result = bench.run(step(f"{bench.url}/a", within="20s"), step(f"{bench.url}/a", within="50ms"))
    assert list(outcomes(result).values()) == [[], ["within"]]


def test_the_first_events_of_a_stream_that_stays_open(bench, app):
    app.state["events"] = b': hello\r\nid: 7\revent: paid\ndata: {"n":\ndata: 1}\n\ndata:two\n\ndata: unfinished\n'
    first = {"event": "paid", "id": "7", "data": {"n": 1}}

    def stream(*events):
        return step(f"{app.url}/events", OK | {"events": events}) | {"timeout": "1s"}

    result = bench.run(
        stream(first, {"event": "message", "data": "two"}), stream(first | {"data": {"n": 2}}), stream({}, {}, {})
    )
    assert list(outcomes(result).values()) == [[], ["events[0].data.n"], ["events"]]


@pytest.mark.parametrize(("data", "fields"), [(b"null", []), (b"a", ["events[0].data"])])
def test_null_as_an_events_data_is_checked(bench, app, data, fields):
    app.state["events"] = b"data: %b\n\n" % data
    assert outcomes(bench.run(step(f"{app.url}/events", OK | {"events": [{"data": None}]}))) == {"t000": fields}


def hooked(repo, app, login=200, more=""):
    settings = {
        "settle": {"quiet": "50ms"},
        "before_all": [step(f"{app.url}/count", {"status": login}) | {"capture": {"token": "text"}}],
        "before_each": [step(f"{app.url}/count") | {"capture": {"turn": "text"}}],
        "after_each": [step(f"{app.url}/count")],
    }

    def test(wanted):
        sent = step(
            f"{app.url}/echo", OK | {"body_contains": {"text": wanted}}, "POST", {"text": "{{ token }} {{ turn }}"}
        )
        return {"kind": "Test", "spec": sent}

    workload = {"steps": [{"emit": {"count": 1, "to": {"file": "token", "line": "{{ token }}"}}}]}
    repo.scenario(
        "s",
        {
            "scenario.yaml": settings,
            "workload.yaml": workload,
            "verify.sh": "test -d .",
            "tests/a.json": test("1 2"),
            "tests/b.json": test(f"1 4{more}"),
        },
    )


def test_what_the_hooks_capture_is_known_to_tests_and_workload(repo, app):
    hooked(repo, app)
    repo.run("validate", "tests/e2e/scenarios/s/tests/a.json", "tests/e2e/scenarios/s/scenario.yaml").expect(0)
    repo.run("run", "s").expect(0, "2 tests passed")
    assert (app.state["count"], (repo.results("s") / "token").read_text()) == (5, "1\n")


def test_nothing_runs_after_a_red_before_all(repo, app):
    hooked(repo, app, login=201)
    repo.run("run", "s").expect(3, "before_all failed: status: expected 201, got 200")
    assert app.state["count"] == 1


def test_a_part_says_that_it_is_one(repo, app):
    table = {"cases": [{"name": "one", "s": 200}, {"name": "two", "s": 500}], **step(app.url, {"status": "{{ s }}"})}
    repo.scenario(
        "s", {"tests/order.json": {"kind": "Test", "spec": table}, "verify.sh": "false", "scenario.yaml": QUICK}
    )
    repo.run("run", "s", "--test", "order[one]").expect(0, "only a part of the scenario was run: 1 of 2 tests")
    repo.run("run", "s", "--test", "ord*").expect(1, "order[two]")
    repo.run("run", "s", "--test", "oder").expect(2, "has no Test to run for 'oder'")


def test_a_kept_run_reloads_its_fixtures(repo, bench):
    def answering(text):
        repo.scenario("s", {"environment.yaml": bench.environment(fixture("/", OK | {"text": text})).read_bytes()})

    repo.scenario(
        "s", {"tests/t.json": {"kind": "Test", "spec": step(bench.url, OK | {"text": "new"})}, "scenario.yaml": QUICK}
    )
    answering("old")
    repo.run("run", "s", "--keep").expect(1)
    answering("new")
    repo.run("run", "s", "--test", "t").expect(0, "Kept.")
    repo.run("down").expect(0)


ASK = "request: {http: {method: GET, url: 'http://a/'}}"
FINE = f"{{{ASK}, expect: {{http: {{status: 200}}}}}}"
CALL = "{%s, expect: {http: {status: 200}, calls: [{service_id: dep, http: {method: GET, path: /}, %s}]}}"
MISUSED = {
    "every Test skipped": (f"skip: later\n  steps: [{FINE}]", "every Test is skipped"),
    "skip without a reason": (f"skip: true\n  steps: [{FINE}]", "t.yaml:3: 'skip' must be the reason"),
    "no cases": (f"cases: []\n  steps: [{FINE}]", "t.yaml:3: 'cases' needs at least one"),
    "one name twice": (f"cases: [{{name: a}}, {{name: a}}]\n  steps: [{FINE}]", "t.yaml:3: the case 'a' is given twice"),
    "a case that lacks a key": (f"cases: [{{s: 1}}, {{t: 1}}]\n  steps: [{FINE.replace('200', repr('{{ s }}'))}]", "t.yaml:4: 's' in '{{ s }}' is undefined in the case 2"),
    "a missing file of steps": ("steps: [{use: _no.yaml}]", "t.yaml:3: there is no file"),
    "a circle": ("steps: [{use: _loop.yaml}]", "_loop.yaml:2: 'use' leads back"),
    "a value that is not given": ("steps: [{use: _needs.yaml}]", "_needs.yaml:2: 'v' in"),
    "with alone": (f"steps: [{FINE[:-1]}, with: {{a: 1}}}}]", "t.yaml:3: 'with' gives values"),
    "an unknown mock": (f"fixtures: {{dap: [{{when: {{http: {{method: GET, path: /}}}}, fault: hang}}]}}\n  steps: [{FINE}]", "t.yaml:3: the Environment has no mock 'dap'"),
    "calls in finally": (f"steps: [{FINE}]\n  finally: [{CALL % (ASK, 'count: 1')}]", "t.yaml:4: a step that tidies up"),
    "any count": (f"steps: [{CALL % (ASK, 'count: {$gte: 0}')}]", "t.yaml:3: every count is in this range"),
    "a capture from no call": (f"steps: [{CALL % (ASK, 'count: 0, capture: {a: text}')}]", "t.yaml:3: there may be no call"),
    "a bad filter": (f"steps: [{FINE[:-1]}, capture: {{a: '$.b[?@.c ===]'}}}}]", "t.yaml:3: '$.b[?@.c ===]' is not a JSONPath"),
    "a bad pattern": (f"steps: [{FINE[:-1]}, capture: {{a: {{regex: '('}}}}}}]", "t.yaml:3: "),
    "a missing upload": (f"steps: [{FINE.replace('GET', 'PUT, multipart: {a: {file: no.png}}')}]", "t.yaml:3: there is no readable file"),
    "two bodies": (f"steps: [{FINE.replace('GET', 'PUT, text: a, body_file: t.yaml')}]", "t.yaml:3: 'text' and 'body_file' exclude"),
    "two trusts": (f"steps: [{FINE.replace('GET', 'GET, tls: {insecure: true, ca_file: t.yaml}')}]", "t.yaml:3: 'ca_file' and 'insecure' exclude"),
    "no events": (f"steps: [{FINE.replace('200', '200, events: []')}]", "t.yaml:3: 'events' needs at least one"),
    "a query in a path's pattern": (f"steps: [{(CALL % (ASK, 'count: 0')).replace('path: /', 'path: {$regex: %s}' % repr('a[b]').replace('[b]', chr(92) + '?b'))}]", "t.yaml:3: a path has no query"),  # noqa: UP031
}  # fmt: skip


@pytest.mark.parametrize("name", MISUSED)
def test_a_misused_key_is_refused_with_its_line(bench, name):
    spec, phrase = MISUSED[name]
    needs = FINE.replace("200", '"{{ v }}"')
    shared = {
        "_loop.yaml": "kind: Steps\nspec: {steps: [{use: _loop.yaml}]}",
        "_needs.yaml": f"kind: Steps\nspec: {{steps: [{needs}]}}",
    }
    write(".", {"t.yaml": f"kind: Test\nspec:\n  {spec}\n".encode(), **shared})
    with pytest.raises(harness.Refused) as refusal:
        harness.run_tests(["t.yaml"], bench.environment(fixture("/")))
    assert phrase in str(refusal.value)
