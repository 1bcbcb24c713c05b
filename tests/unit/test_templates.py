import hashlib
import hmac
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

import harness
from harness.load.documents import load
from harness.load.variables import Variables
from harness.model.base import Invalid
from harness.model.oracle import OracleConfig
from harness.model.scenario import ScenarioSettings
from harness.model.workload import Workload
from harness.templates import jinja, language
from harness.templates.places import joined
from harness.templates.shell import script_index

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("'\"`$\\(){} ;&|\n#%/+"))


def rendered(source, place="text", **values):
    return joined(language.pieces(source, values), place)


def loaded(model, text, **variables):
    return load(write(".", {"f.yaml": text}) / "f.yaml", model, Variables(variables, True)).value


def test_a_variable_fills_a_number_a_time_a_switch_and_a_choice():
    steps = "steps: [{emit: {count: '{{ env.N }}', rate: '{{ env.N | int / 4 }}', to: {file: a}}}, {fault: {outage: a, for: '{{ env.T }}'}}]"
    emit, fault = loaded(Workload, steps, N="500", T="4s").steps
    assert (emit.emit.count, emit.emit.rate, fault.fault.lasting) == (500, 125, 4)
    oracle = loaded(
        OracleConfig, "{policy: '{{ env.P }}', max_missing_rows: '{{ env.N | default(0) }}'}", P="at_most_once"
    )
    assert (oracle.policy, oracle.max_missing_rows) == ("at_most_once", 0)
    assert not loaded(ScenarioSettings, "settle: {stop: '{{ env.S }}'}", S="false").settle.stop


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("'{{ env.UNSET }}'", "the variable UNSET is not set"),
        ("'{{ env.WORD }}'", "must be a whole number, not 'many'"),
        ("'{{ env.ZERO }}'", "must be at least 1"),
        ("'{{ seq }}'", "'seq' in '{{ seq }}' is undefined"),
        ("'{{ 1 +'", "is not a template"),
    ],
    ids=["unset", "no number", "out of range", "undefined", "broken"],
)
def test_a_number_that_cannot_be_filled_in_is_refused_with_its_line(value, message):
    with pytest.raises(harness.Refused, match=re.escape("f.yaml:3: ") + ".*" + re.escape(message)):
        loaded(Workload, f"steps:\n- emit:\n    count: {value}\n    to: {{file: a}}", WORD="many", ZERO="0")


def test_settings_use_the_scenarios_own_variables_and_validate_without_the_callers(repo):
    repo.scenario("_base", {"scenario.yaml": "env: {D: 9s}\ntimeouts: {up: '{{ env.D }}'}\ntimeout: '{{ env.LONG }}'"})
    files = {"up.sh": "sleep 5", "run_workload.sh": ":", "verify.sh": "test -d ."}
    directory = repo.scenario("s", files | {"scenario.yaml": "extends: ../_base\nenv: {D: '{{ env.SHORT }}ms'}"})
    assert harness.validate([directory / "scenario.yaml", directory / "../_base/scenario.yaml"]) == []
    repo.run("run", "s", env={"SHORT": "200"}).expect(2, "scenario.yaml:3: the variable LONG is not set")
    repo.run("run", "s", env={"SHORT": "200", "LONG": "1m"}).expect(3, "time limit of 200ms")


def test_braces_stay_text_where_they_are_meant_to():
    command = "[echo, '{% raw %}{{.Name}}{% endraw %}', {$literal: '{{ x }}'}, '${#x} {{ env.A }}']"
    (step,) = loaded(Workload, f"steps: [{{exec: {{service: a, command: {command}}}}}]", A="{{ env.B }}").steps
    assert step.exec.command == ("echo", "{{.Name}}", "{{ x }}", "${#x} {{ env.B }}")
    assert [type(word) for word in step.exec.command] == [str] * 4


@given(st.lists(st.sampled_from(["{{ a }}", "{{b.items}}", "{{ env.X }}", "{", "}", "}}", " ", "%", "\n", "{#", "é"])))
def test_the_fast_path_agrees_with_jinja(parts):
    source, values = "".join(parts), {"a": [1, None], "b": {"items": "i"}, "env": {"X": "x"}}
    if language.dotted_parts(source) is not None:
        assert list(language.pieces(source, values)) == list(jinja.pieces(source, values))
        assert language.uses(source) == jinja.uses(source)


@given(TEXT)
def test_a_value_stays_text_in_a_url_json_a_form_and_a_pattern(value):
    path, query = rendered("http://h/a/{{ v }}/b?q={{ v | string }}&r={{ v | urlencode }}", "url", v=value).split("?")
    assert [unquote(part) for part in path.split("/")[3:]] == ["a", value, "b"]
    assert parse_qsl(query, True) == [("q", value), ("r", value)]
    body = rendered(r'{"a\\": "<{{ v }}>", "b": {{ v }}, "c": {{ [v] | tojson }}}', "json", v=value)
    assert json.loads(body) == {"a\\": f"<{value}>", "b": value, "c": [value]}
    assert parse_qsl(rendered("a={{ v }}&b=1", "form", v=value), True) == [("a", value), ("b", "1")]
    assert re.fullmatch(rendered("{{ v }}", "regex", v=value), value)


@pytest.mark.parametrize(
    "script",
    [
        "printf %s {{ v }}.",
        "printf %s '{{ v }}.'",
        'printf %s "{{ v }}."',
        """printf %s "$(printf %s '{{ v }}.')" """,
        """printf %s "`printf %s "{{ v }}."`" """,
        "# don't\nprintf %s {{ v }}.",
        "head -c -1 <<END\n{{ v }}.\nEND\n",
        "head -c -1 <<'END'\n{{ v }}.\nEND\n",
        "cat >/dev/null <<END\nit's\nEND\nprintf %s {{ v }}.",
    ],
    ids=[
        "bare",
        "single",
        "double",
        "substituted",
        "backticks",
        "after a comment",
        "here",
        "quoted here",
        "after here",
    ],
)
@settings(max_examples=25)
@given(value=TEXT | st.just("$(touch ran)`touch ran`'; touch ran; '\"; touch ran; \""))
def test_a_value_is_never_run_by_a_shell(script, value):
    for shell in ("sh", "bash"):
        ran = subprocess.run([shell, "-c", rendered(script, "shell", v=value)], capture_output=True)
        assert (os.fsdecode(ran.stdout), Path("ran").exists()) == (f"{value}.", False)


@pytest.mark.parametrize(
    "script", ["eval echo {{ v }}", "sh -c 'echo {{ v }}'", "echo {{ v }} | sh", "echo $(({{ v }}))"]
)
def test_a_value_that_a_shell_would_read_twice_is_refused(script):
    assert rendered(script, "shell", v="7") == script.replace("{{ v }}", "7")
    with pytest.raises(Invalid, match="give it as an argument"):
        rendered(script, "shell", v="$(touch ran)")


@pytest.mark.parametrize(
    ("command", "index"),
    [("sh -c S", 2), ("/bin/bash -o pipefail -ec S a", 4), ("env A=1 busybox sh -c -- S", 6), ("psql -c S", None)],
)
def test_the_script_of_a_command(command, index):
    assert script_index(command.split()) == index


def test_the_filters():
    signed = hmac.new(b"k", b"it's", hashlib.sha256).hexdigest()
    text = rendered(
        "{{ v | sql }} {{ none | sql }} {{ v | b64encode }} {{ v | hmac('k') }} {{ [1] | tojson }}", v="it's"
    )
    assert text == f"'it''s' NULL aXQncw== {signed} [1]"
