"""Where a scenario's scripts run, and with which variables."""

import os
import shutil
import sys
from pathlib import Path

from harness.load.layout import Layout
from harness.run.order import Order
from harness.store.layout import LOGS
from harness.system.state import Record

CA_FILE = "ca.pem"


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
            (directory / relative).chmod(source.stat().st_mode | 0o200)


def script_variables(order: Order, record: Record, directory: Path) -> dict[str, str]:
    scenario, results = order.scenario, Path(record.results)
    project = (order.settings.project_name or f"e2e-{{id}}-{record.id}").replace("{id}", scenario.id)
    inherited = {name: value for name, value in os.environ.items() if name != "COMPOSE_FILE"}
    env = inherited | scenario.env
    return env | {
        "SCENARIO_DIR": str(directory),
        "E2E_RESULTS_DIR": str(results),
        "E2E_LOG_DIR": str(results / LOGS),
        "E2E_CA_FILE": str(order.files.path / CA_FILE),
        "E2E_CONTROL": str(order.files.socket),
        "E2E_PYTHON": sys.executable,
        "E2E_SHELL_LIB": str(Path(__file__).with_name("common.sh")),
        "COMPOSE_PROJECT_NAME": project,
        "PATH": os.pathsep.join([env.get("PATH", os.defpath), os.path.dirname(sys.executable)]),
    }
