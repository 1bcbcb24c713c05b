"""Where a scenario's scripts run, and with which variables."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from harness.load.layout import Layout
from harness.load.scenario import Scenario
from harness.model.settings import Settings
from harness.store.layout import CA_FILE, LOGS
from harness.system.state import Record, RunFiles


def scenario_directory(layout: Layout, record: Record) -> Path:
    """Inherited files are merged beside the scenario, so that `../` means what its author meant."""
    return layout.directory.with_name(f".{layout.id}.{record.id}") if layout.layers[1:] else layout.directory


def merge_layers(layout: Layout, directory: Path) -> None:
    merged: dict[Path, Path] = {}
    for layer in layout.layers:
        merged |= {path.relative_to(layer): path for path in sorted(layer.rglob("*"))}
    directory.mkdir(exist_ok=True)
    for relative, source in merged.items():
        if any((directory / parent).is_symlink() for parent in relative.parents):
            continue  # A nearer layer has a link there, and what it leads to is not ours to write.
        if source.is_dir() and not source.is_symlink():
            (directory / relative).mkdir(exist_ok=True)
        elif source.is_dir():
            if not (directory / relative).exists():
                (directory / relative).symlink_to(source.resolve())
        elif source.is_file():
            # The owner may write to its copy, or a kept run could not be given a newer one.
            shutil.copyfile(source, directory / relative)
            shutil.copystat(source, directory / relative)
            (directory / relative).chmod(source.stat().st_mode | 0o200)


def remove_merged(files: RunFiles) -> None:
    if (record := files.record()) and record.merged_directory:
        shutil.rmtree(record.merged_directory, ignore_errors=True)


def run_variables(settings: Settings, files: RunFiles, record: Record, directory: Path) -> dict[str, str]:
    """Those that hold for the whole run. They win over a round's."""
    # Short, since a container's name must fit a DNS label.
    project = (settings.project_name or f"e2e-{record.id}").replace("{id}", record.scenario)
    return {
        "SCENARIO_DIR": str(directory),
        "E2E_RESULTS_DIR": record.results,
        "E2E_LOG_DIR": str(Path(record.results, LOGS)),
        "E2E_CA_FILE": str(files.path / CA_FILE),
        "E2E_CONTROL": str(files.socket),
        "E2E_PYTHON": sys.executable,
        "E2E_SHELL_LIB": str(Path(__file__).with_name("common.sh")),
        "COMPOSE_PROJECT_NAME": project,
    }


def round_variables(scenario: Scenario, caller: Mapping[str, str]) -> dict[str, str]:
    env = {name: value for name, value in caller.items() if name != "COMPOSE_FILE"} | scenario.env
    return env | {"PATH": os.pathsep.join([env.get("PATH", os.defpath), os.path.dirname(sys.executable)])}
