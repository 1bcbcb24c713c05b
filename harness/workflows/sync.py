"""Generated workflows against the files that are there."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from harness.load.nodes import read_text
from harness.load.project import Project
from harness.model.errors import Problem
from harness.workflows.generate import generate

HEADER = "# Written by `harness workflows`. Change tests/e2e instead, or delete this line to make the file yours.\n"


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    # An id such as 1e3 or 089 is text to PyYAML, and a number to GitHub.
    style = "|" if "\n" in text else "'" if text[:1].isdigit() else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _represent_text)


def is_generated(text: str) -> bool:
    return text.startswith(HEADER[:32])


def _changes(project: Project) -> Iterator[tuple[Path, str | None, str]]:
    """Each file that differs, what it should hold, and what is wrong with it now."""
    wanted = generate(project)
    present = {
        file.name: read_text(file)
        for file in project.workflows.glob("*.y*ml")
        if file.name.startswith(("e2e-", "_scenario-"))
    }
    for name, workflow in wanted.items():
        text = HEADER + yaml.dump(workflow, Dumper=_Dumper, sort_keys=False, width=10_000, allow_unicode=True)
        text = text.replace("\n'on':\n", "\non:\n", 1)
        if name not in present and name.replace(".yml", ".yaml") not in present:
            yield project.workflows / name, text, "is missing"
        elif is_generated(present.get(name, "")) and present[name] != text:
            yield project.workflows / name, text, "is out of date"
    for name, text in sorted(present.items()):
        if name not in wanted and is_generated(text):
            yield project.workflows / name, None, "belongs to no scenario or suite any more"


def stale_workflows(project: Project) -> list[Problem]:
    return [Problem(f"{wrong}; run `harness workflows`", str(file)) for file, _, wrong in _changes(project)]


def write_workflows(project: Project) -> list[str]:
    """Returns what it did. A file without the header is the user's, and stays as it is."""
    done = []
    for file, text, _ in list(_changes(project)):
        if text is None:
            file.unlink()
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        done.append(f"{'removed' if text is None else 'wrote'} {file.relative_to(project.root)}")
    return done
