import re
import shlex
import sys

import pytest
from support import ROOT, doc_blocks, edit, free_port, write

import harness
from harness.cli import main
from harness.model.oracle import OracleConfig
from harness.model.scenario import Kind, ScenarioSettings
from harness.model.settings import Github, Settings, Suite

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted((ROOT / "docs").glob("*.md")))]


@pytest.mark.parametrize("page", PAGES)
def test_files_are_valid_commands_parse_and_links_lead_somewhere(page):
    blocks = doc_blocks(page)
    if files := {
        name: code for language, name, code in blocks if language in ("yaml", "jsonc") and "compose" not in name
    }:
        assert harness.validate([write("docs", files) / name for name in files]) == []
    for line in (line for language, _, code in blocks if language == "sh" for line in code.splitlines()):
        if line.startswith("harness "):
            _, command, *arguments = shlex.split(line, comments=True)
            main.commands[command].make_context(command, arguments)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else ()
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


@pytest.mark.parametrize(
    ("model", "page"),
    [
        (OracleConfig, "oracle"),
        (ScenarioSettings, "scenarios"),
        (Kind, "scenarios"),
        (Settings, "commands"),
        (Github, "ci"),
        (Suite, "ci"),
    ],
)
def test_every_setting_is_documented(model, page):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [key for key in model.__struct_fields__ if f"`{key}`" not in text and key != "description"] == []


def test_the_python_examples_run(repo):
    directory = repo.copy("local-quotes")
    port = str(free_port())
    edit(directory / "up.sh", "18080", port)
    edit(directory / "tests/quote.yaml", "18080", port)
    write(repo.root, {name: code for _, name, code in doc_blocks("docs/python.md")})
    repo.run("check.py", program=[sys.executable]).expect(0)
    repo.run("-m", "pytest", "test_quotes.py", program=[sys.executable]).expect(0, "1 passed")
