"""Start-up, validation and history."""

import time

from bench.measure import HARNESS, PYTHON, ROOT, once, repository, side_by_side, slower, write
from harness.store.history import Entry
from harness.store.sqlite import SqliteRepository

PARSE = """
import pathlib, yaml
for file in [*pathlib.Path("tests/e2e").rglob("*.yaml"), *pathlib.Path("tests/e2e").rglob("*.json"), *pathlib.Path(".github").rglob("*.yml")]:
    yaml.load(file.read_bytes(), yaml.CSafeLoader)
"""


def rows(directory):
    help_text, listing, click = side_by_side(
        [HARNESS, "--help"], [HARNESS, "list", "--repo-root", ROOT], [PYTHON, "-c", "import click"], rounds=15
    )
    yield slower("`harness --help`", help_text, click, "importing click", 3)
    yield slower("`harness list`", listing, click, "importing click", 3)

    scenarios = repository(directory)
    files = {path.name: path.read_text() for path in (ROOT / "tests/e2e/scenarios/compose-nginx").iterdir()}
    for number in range(500):
        write(
            scenarios / f"s{number}",
            files | {"scenario.yaml": files["scenario.yaml"].replace("smoke", f"t{number // 40}")},
        )
    suites = {f"suites/suite-{n}.yaml": f"selectors: {{tags: [t{n}]}}\ntriggers: {{push: {{}}}}" for n in range(13)}
    write(scenarios.parent, suites | {"harness.yaml": "github: {install: .}"})
    once([HARNESS, "workflows"])
    yield slower(
        "Validating 500 scenarios", *side_by_side([HARNESS, "validate"], [PYTHON, "-c", PARSE]), "only parsing", 3
    )

    for count in (10, 100_000):
        stored = SqliteRepository(directory / f"{count}.sqlite3")
        stored.save(
            [
                Entry(f"{n:012x}", "scenario", f"s{n % 50}", "passed", time.time(), body=b"0" * 1500)
                for n in range(count)
            ]
        )
        stored.close()
    many, few = (["env", f"HARNESS_HISTORY_FILE={count}.sqlite3", HARNESS, "history"] for count in (100_000, 10))
    yield slower("`harness history` on 100,000 executions", *side_by_side(many, few, rounds=9), "on 10", 2)
