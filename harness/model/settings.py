"""harness.yaml and suites/*.yaml."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta

from harness.model.base import Invalid, Model, Positive, Prose, Text, Variable, Verbatim
from harness.model.selectors import Selectors

_EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
# The last choice steps over a quoted text, in which nothing is a secret.
_SECRET = re.compile(r"(?<![\w.-])secrets\s*(?:\.\s*(\w+)|\[\s*'(\w+)'\s*\])|'[^']*'", re.IGNORECASE)


def secrets_named(part: object) -> Iterator[str]:
    """Those that the expressions in a part of a workflow use. GitHub ignores their case, and stores them in upper."""
    if isinstance(part, str):
        for expression in _EXPRESSION.findall(part):
            yield from (name.upper() for names in _SECRET.findall(expression) for name in names if name)
    elif isinstance(part, dict | list | tuple):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from secrets_named(inner)


class GithubInput(Model, frozen=True):
    description: str = ""
    default: str = ""


class Github(Model, frozen=True):
    install: Text | None = None
    runs_on: Text | tuple[Text, ...] = "ubuntu-latest"
    python: Text = "3.12"
    checkout: dict[str, str | bool | int] = {}
    before_install: tuple[dict[str, Any], ...] = ()
    setup: tuple[dict[str, Any], ...] = ()
    secrets: tuple[Variable, ...] = ()
    inputs: dict[Variable, GithubInput] = {}
    permissions: dict[str, Literal["read", "write"]] = {}
    pins: dict[str, Text] = {}
    timeout_minutes: Positive = 30

    def __post_init__(self) -> None:
        for key in self.checkout.keys() & {"path", "repository"}:
            raise Invalid("jobs run in this repository's root; check out another in before_install", "checkout", key)
        for key, steps in (("before_install", self.before_install), ("setup", self.setup)):
            for index, step in enumerate(steps):
                if ("run" in step) == ("uses" in step):
                    raise Invalid("a step needs either run or uses", key, index)
                if "${{" in str(step.get("run", "")):
                    message = "GitHub pastes ${{ }} into the script as code; pass the value through the step's env"
                    raise Invalid(message, key, index, "run")

    @property
    def setup_secrets(self) -> set[str]:
        """Those that a job needs before its scenario starts. The scenario itself does not get them."""
        return set(secrets_named((self.checkout, self.before_install, self.install, self.setup)))


class Settings(Model, frozen=True):
    """How the harness operates, never what is tested."""

    env: dict[Variable, str] = {}
    project_name: (
        Annotated[
            str,
            Meta(pattern=r"^([a-z0-9]|\{id\})([a-z0-9_-]|\{id\})*$", description="a Compose project, such as app-{id}"),
        ]
        | None
    ) = None
    required_files: dict[str, tuple[Text, ...]] = {}
    github: Annotated[Github, Verbatim] = Github()
    jobs: Positive = 1
    router: Text = "auto"
    relay_image: Text = "alpine/socat"
    repository: Text = "sqlite"
    history_file: Text | None = None
    history_limit: Positive = 100_000
    capture_limit: Positive = 4096
    scheduler: Text = "pool"
    runner: Text = "steps"
    provider: Text = "local"
    buf_url: Text = "https://buf.build"


class Suite(Model, frozen=True):
    """Which scenarios run together, and on which triggers."""

    description: Prose = ""
    selectors: Selectors | None = None
    include: tuple[Text, ...] = ()
    after: dict[str, tuple[Text, ...]] = {}
    triggers: Annotated[dict[str, Any], Verbatim] = {}
    only_affected: bool = False

    def __post_init__(self) -> None:
        if self.selectors is None and not self.include:
            raise Invalid("a suite needs selectors or include")
