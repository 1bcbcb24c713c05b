import json
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support import ROOT, TRIVIAL, event, lines, tool, write

import harness
from harness.model.result import Deviation, Result, ServiceState, Trouble
from harness.model.result import TestExecution as Execution
from harness.model.verdict import conclude
from harness.report import actions
from harness.report.files import write_reports
from harness.report.markdown import summary

NASTY = '</pre><script>document.title="owned"</script><img src=x> **b** [l](u) | `c` ``` @team #1 &amp; \x1b[31m\0]]>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def nasty():
    write(
        ".", {"o.json": {"policy": "exact_once_ordered"}, "e.json": [event(seq, NASTY, m="a") for seq in range(1, 11)]}
    )
    Path("a.ndjson").write_bytes(lines(event(seq, NASTY, m=NASTY) for seq in (1, 2, 2, 7, 6, 8, 9, 10)))
    test = Execution("1", NASTY, "failed", deviations=[Deviation(NASTY, NASTY, "x", NASTY)])
    oracle = harness.judge("o.json", "e.json", "a.ndjson").oracle
    result = Result(scenario="s", oracle=oracle, tests=[test], services=[ServiceState("web", "running", None, NASTY)])
    write_reports(conclude(result), Path())


def test_markup_stays_text_in_chromium(nasty, tmp_path):
    browser = [tool("chromium", "google-chrome"), "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    dom = subprocess.run(
        [*browser, *offline, "--dump-dom", (tmp_path / "report.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=60,
    )
    page = Page(dom.stdout)
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    assert page.text.startswith("\ns: failed")
    assert page.text.count('<script>document.title="owned"</script>') > 4
    bars = {
        attributes["class"]: attributes["style"]
        for tag, attributes in page.tags
        if tag == "i" and "style" in attributes
    }
    assert bars["missing"] == "left:20.00%;width:30.00%"
    assert {"duplicate", "reordered", "altered"} < bars.keys()


def test_markup_stays_text_in_markdown(nasty):
    page = Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(Path("summary.md").read_text()))
    assert not {"script", "img", "a", "strong", "em"} & {tag for tag, _ in page.tags}
    assert page.text.count("<img src=x> **b** [l](u) | `c` ``` @team #1 &amp;") >= 5


def test_markup_stays_text_in_junit(nasty):
    cases = ElementTree.parse("junit.xml").findall("testsuite/testcase")
    assert [case[0].tag for case in cases] == ["failure", "failure"]
    assert cases[1].get("name").startswith("</pre><script>")


def test_a_run_that_broke_before_its_tests_is_red_in_junit():
    result = Result(scenario="s", tests=[Execution("1", "t", "passed")], troubles=[Trouble("down broke", "down")])
    write_reports(conclude(result), Path())
    assert ElementTree.parse("junit.xml").find("testsuite/testcase/error").get("message") == "down broke"


def test_the_step_summary_stays_under_githubs_limit(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step")
    result = conclude(Result(scenario="s", troubles=[Trouble("bad", "up", "é" * 90_000)] * 10))
    for _ in range(5):
        actions.add_summary(summary(result))
    assert Path("step").stat().st_size < 1 << 20
    assert Path("step").read_text().count("s: error") == 5


def test_many_results_as_one_report(repo):
    repo.scenario("a", TRIVIAL | {"run_workload.sh": 'echo mine > "$E2E_LOG_DIR/result.json"'})
    repo.scenario("b", TRIVIAL | {"verify.sh": "false"})
    repo.run("run", "--all", "-j", 2).expect(1, "1 of 2 runs passed")
    repo.run("report", repo.results("a")).expect(0)
    repo.run("report", repo.results("a"), "nowhere").expect(3, "there is no result.json in nowhere")
    repo.run("report", repo.results("a"), "--expect", "c").expect(3, "left no result")
    repo.run("report", repo.results("a"), "--output", repo.results("b")).expect(2)
    report = json.loads(repo.run("report", repo.e2e / "results", "--json").expect(1).out)
    assert [result["scenario"] for result in report["results"]] == ["b", "a"]
    assert len(ElementTree.parse(repo.root / "harness-report/junit.xml").findall("testsuite")) == 2
    write(repo.results("a"), {"result.json": "{"})
    repo.run("report", repo.results("a")).expect(3, "is not a result")


def test_results_and_history_of_format_version_1_open(repo):
    stored = shutil.copytree(ROOT / "tests/data/version-1", repo.root / "stored")
    written = json.loads((stored / "results/result.json").read_text())
    env = {"HARNESS_HISTORY_FILE": "stored/history.sqlite3"}
    assert json.loads(repo.run("show", written["id"], "--json", env=env).out) == written
    assert json.loads(repo.run("oracle", stored / "results", "--json").expect(1).out) == written
    write(stored, {"results/result.json": written | {"schema_version": 2}})
    repo.run("oracle", stored / "results").expect(2, "from a later harness")
