"""What this machine lacks."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from harness.load.layout import all_layouts
from harness.load.project import Project
from harness.model.errors import Refused
from harness.system.state import RunFiles

# Some builds call their version "dev", so this asks for a feature of 2.24 instead.
_NEEDS_COMPOSE_2_24 = "services: {a: {image: a, env_file: [{path: absent, required: false}]}}"

_FIXES_ON_LINUX = {
    "docker": "sudo apt-get install docker.io",
    "start": "sudo systemctl start docker",
    "permission": 'sudo usermod -aG docker "$USER", then log in again',
    "compose": "sudo apt-get install docker-compose-plugin",
    "bash": "sudo apt-get install bash",
    "curl": "sudo apt-get install curl",
    "git": "sudo apt-get install git",
    "kind": "go install sigs.k8s.io/kind@latest",
    "kubectl": "sudo snap install kubectl --classic",
}
_FIXES_ON_MACOS = {
    "docker": "install Docker Desktop, or run `brew install colima docker docker-compose`",
    "start": "start Docker Desktop, or run `colima start`",
    "permission": "start Docker Desktop or Colima as this user, and choose it with `docker context use`",
    "compose": "update Docker Desktop, or run `brew install docker-compose` and add the plugin as it tells you",
    **{program: f"brew install {program}" for program in ("bash", "curl", "git", "kind", "kubectl")},
}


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
    fixes = _FIXES_ON_MACOS if sys.platform == "darwin" else _FIXES_ON_LINUX
    lack = "permission" if "permission denied" in said.lower() else "start" if shutil.which("docker") else "docker"
    yield Diagnosis("Docker engine", works, said, fixes[lack], bool(families & {"compose", "kind"}))
    works, said = _ask("docker", "compose", "-p", "probe", "-f", "-", "config", given=_NEEDS_COMPOSE_2_24)
    said = _ask("docker", "compose", "version")[1] if works else said
    yield Diagnosis("Compose 2.24 or later", works, said, fixes["compose"], "compose" in families)
    for program, needed in (
        ("bash", True),
        ("curl", False),
        ("git", False),
        ("kind", "kind" in families),
        ("kubectl", "kind" in families),
    ):
        path = shutil.which(program)
        yield Diagnosis(program, bool(path), path or "not on PATH", fixes[program], needed)
    runs = RunFiles.all()
    dead, kept = sum(not run.alive for run in runs), sum(run.kept for run in runs)
    yield Diagnosis("earlier runs", not dead, f"{kept} kept, {dead} dead", "harness clean", needed=False)
