"""A fixture that Python code gives as data. It is read as a file is, so the same rules hold."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness.load.documents import load
from harness.load.variables import Variables
from harness.matching.json import encode
from harness.model.errors import Problem, Problems, Refused
from harness.model.resources import Fixture
from harness.templates.filling import undefined_names
from harness.templates.language import FIXTURE_NAMES


def read_fixture(written: Mapping[str, Any], env: Mapping[str, str]) -> Fixture:
    with TemporaryDirectory() as directory:
        (file := Path(directory, "fixture.json")).write_bytes(encode(written))
        try:
            fixture = load(file, Fixture, Variables.of_caller().adding(env).for_steps()).value
            others = (fixture.when, fixture.times, fixture.delay, fixture.fault)
            undefined = [*undefined_names(others, (), file), *undefined_names(fixture.then, FIXTURE_NAMES, file)]
            Problems(undefined).refuse_if_any()
        except Refused as refusal:
            raise Refused(*(Problem(f"mock: {problem.message}") for problem in refusal.problems)) from None
    return fixture
