"""What this machine lacks."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from harness.load.layout import all_layouts
from harness.load.project import Project
from harness.model.errors import Refused
from harness.system.state import RunFiles

# Some builds call their version "dev", so this asks for a feature of 2.24 instead.
_NEEDS_COMPOSE_2_24 = "services: {a: {image: a, env_file: [{path: absent, required: false}]}}"


class Diagnosis(NamedTuple):
    name: str
    ok: bool
    detail: str
    fix: str
    needed: bool = True


def _ask(*command: str, given: str = "") -> tuple[bool, str]:
    try:
        done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=15, check=False)
    except subprocess.TimeoutExpired:
        return False, "it does not answer"
    except OSError:
        return False, f"`{command[0]}` is not installed"
    return done.returncode == 0, (done.stderr if done.returncode else done.stdout).strip().partition("\n")[0]


def examine(project: Project | None) -> list[Diagnosis]:
    families = {"compose"}
    with suppress(Refused):
        families = {layout.implementation for layout in all_layouts(project)} if project else families
    return list(_checks(families))


def _checks(families: set[str]) -> Iterator[Diagnosis]:
    works, said = _ask("docker", "version", "--format={{.Server.Version}}")
    fix = "sudo systemctl start docker" if shutil.which("docker") else "sudo apt-get install docker.io"
    fix = 'sudo usermod -aG docker "$USER", then log in again' if "permission denied" in said.lower() else fix
    yield Diagnosis("Docker engine", works, said, fix, bool(families & {"compose", "kind"}))
    works, said = _ask("docker", "compose", "-p", "probe", "-f", "-", "config", given=_NEEDS_COMPOSE_2_24)
    said = _ask("docker", "compose", "version")[1] if works else said
    yield Diagnosis(
        "Compose 2.24 or later", works, said, "sudo apt-get install docker-compose-plugin", "compose" in families
    )
    for program, fix, needed in (
        ("bash", "sudo apt-get install bash", True),
        ("curl", "sudo apt-get install curl", False),
        ("git", "sudo apt-get install git", False),
        ("kind", "go install sigs.k8s.io/kind@latest", "kind" in families),
        ("kubectl", "sudo snap install kubectl --classic", "kind" in families),
    ):
        path = shutil.which(program)
        yield Diagnosis(program, bool(path), path or "not on PATH", fix, needed)
    runs = RunFiles.all()
    dead, kept = sum(not run.alive for run in runs), sum(run.kept for run in runs)
    yield Diagnosis("earlier runs", not dead, f"{kept} kept, {dead} dead", "harness clean", needed=False)
