"""Files that look meant for the harness, and that it would pass over. Each would switch a check off."""

import re
from collections.abc import Collection, Iterator

from harness.load.layout import Layout
from harness.load.resources import resource_files
from harness.model.errors import Problem
from harness.model.scenario import PHASES

_YAML = [f"{stem}{suffix}" for stem in ("scenario", "workload", "environment") for suffix in (".yaml", ".yml")]
_MEANT = {name: name for name in ("oracle.json", "tests", *_YAML, *(f"{phase}.sh" for phase in PHASES))}
_MEANT |= dict.fromkeys(("oracle.yaml", "oracle.yml"), "oracle.json")
_MEANT |= dict.fromkeys(("verify.py", "verify.bash"), "verify.sh")
_IS_A_TEST = re.compile(rb'(?im)^(?:kind|\W*"kind"): *["\']?test\b')


def stray_files(layout: Layout, loaded_tests: Collection[str]) -> Iterator[Problem]:
    for name, path in layout.files.items():
        meant = _MEANT.get(name.lower().replace("-", "_"))
        if meant and meant not in layout.files:
            remedy = f"call it from {meant}" if name.endswith(".py") else f"name it {meant}"
            yield Problem(f"would be passed over; {remedy}", str(path))
        elif not meant and path not in layout.compose_files and (name == "test" or name.endswith((".yaml", ".yml"))):
            for file in resource_files(path) if not layout.script("verify") else ():
                if str(file) not in loaded_tests and file.is_file() and _IS_A_TEST.search(file.read_bytes()):
                    yield Problem("is a Test that nothing runs; move it to tests/", str(file))
