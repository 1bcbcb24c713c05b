import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from support import ROOT, write

import harness
from harness.load.documents import load
from harness.load.resources import load_resources
from harness.load.schemas import MODELS, schema_text
from harness.load.steps import StepLoader
from harness.load.variables import Variables
from harness.model.scenario import ScenarioSettings

TEST = """\
kind: test
name: größe
spec:
  tags: [on, NO, 22:22, 2027-01-04, 3.10, 007]
  request:
    http: {method: GET, url: "http://localhost/", headers: {X-Count: 1}}
  expect:
    http: {status: 200, body: {on: NO, at: 2027-01-04, zip: 01234, n: 1e3}}
"""
SERVICE = "kind: Environment\nspec:\n  services:\n    - id: a\n      kind: %s\n      mode: %s\n      address: a:1\n"
FIXTURE = "      fixtures: [{when: {http: {method: GET, path: /}}, then: {http: {status: 200}}}]\n"
MOCK = SERVICE % ("http", "mocked") + FIXTURE
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def spec(content, name="t.yaml"):
    Path(name).write_bytes(content)
    return load_resources(Path(name), StepLoader(Variables.of_caller()))[0].value.spec.written


def test_unquoted_scalars_stay_what_they_look_like():
    loaded = spec(TEST.encode())
    assert loaded.tags == ("on", "NO", "22:22", "2027-01-04", "3.10", "007")
    assert loaded.request.http.headers == {"X-Count": "1"}
    assert loaded.expect.http.body == {"on": "NO", "at": "2027-01-04", "zip": "01234", "n": 1000}


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbf" + TEST.encode(), TEST.replace("\n", "\r\n\r\n").encode(), f"---\n# é\n{TEST}---\n".encode()],
    ids=range(3),
)
def test_a_file_as_people_save_it(saved):
    assert spec(saved, "t.yml") == spec(TEST.encode())


@pytest.mark.parametrize(
    ("name", "content", "line", "message"),
    [
        ("t.yaml", TEST.encode("utf-16"), 1, "save it as UTF-8"),
        ("t.yaml", TEST.encode("utf-16-le"), None, "UTF-8"),
        ("t.yaml", TEST.encode("cp1252"), 2, "save it as UTF-8"),
        ("t.yaml", TEST.replace("  request", "\trequest"), 5, "spaces, not tabs"),
        ("t.yaml", TEST.replace("expect", "expects"), 7, "did you mean 'expect'"),
        ("t.yaml", TEST.replace("status", "status_code"), 8, "we spell it 'status'"),
        ("t.yaml", TEST + "name: again\n", 9, "given twice (first on line 2)"),
        ("t.yaml", TEST.replace("200", "99"), 8, "at least 100"),
        ("t.yaml", TEST.replace("GET", "FETCH"), 6, "cannot be 'FETCH'"),
        ("t.yaml", TEST.replace("http://localhost/", "ftp://x"), 6, "not an http or https URL"),
        ("t.yaml", TEST.replace("on: NO", "a: {$regex: '('}"), 8, "not a regular expression"),
        ("t.yaml", TEST.replace("on: NO", "a: {$gte: 1, $lt3: 2}"), 8, "is not a matcher"),
        ("t.yaml", TEST.replace("on, NO", "a, a"), 4, "given twice"),
        ("t.yaml", TEST + "version: one\n", 9, "a version such as"),
        ("t.yaml", TEST.replace("kind: test", "kind: Tset"), 1, "is not a kind"),
        ("t.yaml", "", None, "is empty"),
        ("t.yaml", TEST.replace("on: NO", "a: " + "[" * 200 + "]" * 200), 8, "nested more than 100"),
        ("t.yaml", "[" * 1_000_000, 1, "nest"),
        ("t.yaml", TEST.replace("on: NO", "a: &a [*a]"), 8, "contains itself"),
        ("t.yaml", TEST.replace("on: NO", BOMB.replace("\n", ", ") + "z: 1"), 1, "aliases are expanded"),
        ("t.yaml", "[" + "1," * 1_100_000 + "]", 1, "keys and values"),
        ("t.json", "[" + "1," * 1_100_000 + "1]", 1, "keys and values"),
        ("t.yaml", "#" * (17 << 20), None, "larger than the limit"),
        ("e.yaml", SERVICE % ("http", "real"), 4, "needs 'http_target'"),
        ("e.yaml", MOCK + "      http_target: http://x\n", 9, "only a real http service"),
        ("e.yaml", MOCK.replace("a:1", "a"), 7, "not an address"),
        ("e.yaml", MOCK + MOCK.partition("services:\n")[2], 9, "the id 'a' is given twice"),
        ("s.yaml", "kind: TestSuite\nspec: {selectors: {names: [none]}}", 2, "matches nothing"),
        ("s.yaml", "kind: TestSuite\nspec: {selectors: {}}", 2, "at least one"),
        ("oracle.json", '{\n"policy": "exact_once_ordered",}', 2, "trailing commas"),
        ("oracle.json", '{"policy": "at_most_once",\n"policy": "x"}', 2, "given twice"),
        ("scenario.yaml", "timeout: soon", 1, "is not a time"),
        ("scenario.yaml", "settle: {quiet: 1m}", 1, "shorter than deadline"),
        ("workload.yaml", "steps:\n- emit: {to: {file: a}, fields: {m: '{{ sequ }}'}}", 2, "did you mean 'seq'"),
        ("workload.yaml", "steps:\n- emit: {to: {file: a, line: {{ seq }}}}", 2, "in quotes"),
        ("workload.yaml", "steps:\n- emit:\n    count:\n    to: {file: a}", 3, "'count' is empty"),
        ("t.yaml", TEST.replace("kind: ", "kind:\xa0"), 2, "no-break space"),
        ("workload.yaml", "steps:\n- fault: {pause: a}", 2, "how long"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_file_gets_its_line_and_remedy(name, content, line, message):
    write(".", {name: content})
    problems = harness.validate([name])
    assert any(message in problem.message and line in (None, problem.line) for problem in problems), problems


def test_every_problem_of_a_file_is_reported_at_once():
    write(".", {"scenario.yaml": "tag: [a]\ntimeout: soon\nsinks: [{name: a, protocol: b, port: 0}]\n"})
    assert [problem.line for problem in harness.validate(["scenario.yaml"])] == [1, 2, 3]


def test_durations():
    write(".", {"s.yaml": "timeout: 1m30s\ntimeouts: {up: 250ms, verify: 2}"})
    settings = load(Path("s.yaml"), ScenarioSettings).value
    assert (settings.timeout, settings.timeouts) == (90, {"up": 0.25, "verify": 2})


@pytest.mark.parametrize("name", MODELS)
def test_the_schemas_are_current(name):
    assert (ROOT / f"schemas/{name}.schema.json").read_text() == schema_text(MODELS[name]), "run `make schemas`"


def test_the_schemas_accept_our_own_files_and_reject_a_typo():
    files = [path for path in (ROOT / "tests/e2e").glob("s*/**/*.*") if path.suffix in (".yaml", ".json")]
    checked = 0
    for file in (file for file in files if file.stem != "compose" and file.parent.name != "manifests"):
        content = yaml.safe_load(file.read_text())
        name = content["kind"].lower() if "spec" in content else "suite" if file.parent.name == "suites" else file.stem
        schema = json.loads(schema_text(MODELS[name]))
        jsonschema.validate(content, schema)
        assert not jsonschema.Draft202012Validator(schema).is_valid(content | {"typo": 1})
        checked += 1
    assert checked > 30
