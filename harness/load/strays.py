"""Files that look meant for the harness, and that it would pass over. Each would switch a check off."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from yaml import MappingNode

from harness.load.layout import Layout
from harness.load.nodes import line_of, read_nodes
from harness.model.errors import Problem, Refused
from harness.model.scenario import PHASES

_YAML = [f"{stem}{suffix}" for stem in ("scenario", "workload", "environment") for suffix in (".yaml", ".yml")]
_MEANT = {name: name for name in ("oracle.json", "tests", *_YAML, *(f"{phase}.sh" for phase in PHASES))}
_MEANT |= dict.fromkeys(("oracle.yaml", "oracle.yml"), "oracle.json")
_MEANT |= dict.fromkeys(("verify.py", "verify.bash"), "verify.sh")
_NAMES_A_TEST = re.compile(rb"""(?i)\bkind["']?\s*:\s*["']?test\b""")
_NOT_THE_USERS = (".git", ".venv", "node_modules", "harness-results")
_OF_AN_EDITOR = ("~", "#", ".swp")
_LARGEST_TEST = 16 << 20


def stray_files(layout: Layout, loaded_tests: Collection[str]) -> Iterator[Problem]:
    for name, path in layout.files.items():
        meant = _MEANT.get(name.lower().replace("-", "_"))
        if meant and meant not in layout.files:
            remedy = f"call it from {meant}" if name.endswith(".py") else f"name it {meant}"
            yield Problem(f"would be passed over; {remedy}", str(path))
    scripts = "".join(script.read_text(errors="replace") for script in layout.scripts)
    runs_tests = re.search(r"\bharness(\.sh)?\"? +test\b", scripts)
    nearest = {file.relative_to(layer): file for layer in layout.layers for file in _candidates(layer)}
    for relative, file in nearest.items():
        if not (runs_tests and relative.parts[0] in scripts):
            yield from _passed_over(file, loaded_tests, "move it to tests/, as a .yaml or .json file")


def stray_tests(folder: Path, loaded_tests: Collection[str]) -> Iterator[Problem]:
    for file in _candidates(folder, everything=True):
        yield from _passed_over(file, loaded_tests, "name it as a .yaml or .json file")


def _candidates(top: Path, *, everything: bool = False) -> Iterator[Path]:
    """A scenario may hold a database's files, so outside folders of tests they are chosen by name."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if name[0] != "_" and name not in _NOT_THE_USERS]
        takes_all = everything or re.search("(?i)test|spec|check", folder[len(str(top)) :])
        for name in names:
            if (takes_all or re.search(r"(?i)ya?ml|json|test|\.txt$", name)) and not name.endswith(_OF_AN_EDITOR):
                yield Path(folder, name)


def _passed_over(file: Path, loaded_tests: Collection[str], remedy: str) -> Iterator[Problem]:
    if str(file) not in loaded_tests and (line := _line_of_a_test(file)):
        yield Problem(
            f"is a Test that nothing runs; {remedy}, or into a folder whose name starts with _", str(file), line
        )


def _line_of_a_test(file: Path) -> int | None:
    """Other tools have a `kind: Test` too, with an `apiVersion`."""
    with suppress(OSError):
        if not file.is_file() or file.stat().st_size > _LARGEST_TEST or not _NAMES_A_TEST.search(file.read_bytes()):
            return None
        try:
            for node in read_nodes(file):
                keys = (
                    {key.value: value.value for key, value in node.value if isinstance(key.value, str)}
                    if isinstance(node, MappingNode)
                    else {}
                )
                if str(keys.get("kind")).lower() == "test" and "apiVersion" not in keys:
                    return line_of(node)
        except Refused:
            return 1 if file.suffix.lower() in (".yaml", ".yml", ".json") else None
    return None
