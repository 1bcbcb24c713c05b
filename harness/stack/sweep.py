"""Removes all of a run from the engine, by label, and checks that it is gone."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from docker.errors import APIError, NotFound

from harness.model.errors import RunError
from harness.stack.access import reclaim
from harness.stack.engine import PROJECT_LABEL, RUN_LABEL, EngineRefusal, in_thread
from harness.store.layout import LIVE_LOGS
from harness.system.state import Record, RunFiles

_PATIENCE_SECONDS = 20
_BUILD_STEP = re.compile(rb" ---> Running in ([0-9a-f]{12})\n")


class Leftover(NamedTuple):
    name: str
    labels: dict[str, str]
    remove: Callable[[], object]
    image: str | None = None


def containers(api: Any, label: str) -> Iterator[Leftover]:
    for found in api.containers(all=True, filters={"label": label}):
        remove = partial(api.remove_container, found["Id"], force=True, v=True)
        yield Leftover(
            f"container {(found['Names'] or [found['Id']])[0].lstrip('/')}", found["Labels"], remove, found["ImageID"]
        )


def networks(api: Any, label: str) -> Iterator[Leftover]:
    for found in api.networks(filters={"label": label}):
        yield Leftover(f"network {found['Name']}", found["Labels"], partial(_remove_network, api, found["Id"]))


def volumes(api: Any, label: str) -> Iterator[Leftover]:
    for found in api.volumes(filters={"label": label})["Volumes"] or ():
        yield Leftover(f"volume {found['Name']}", found["Labels"], partial(api.remove_volume, found["Name"]))


def build_steps(api: Any, log: Path) -> Iterator[Leftover]:
    """The classic builder keeps the container of a step that failed, and it has no label."""
    with suppress(FileNotFoundError):
        steps = [found.decode() for found in _BUILD_STEP.findall(log.read_bytes())]
        for step in steps[-1:]:
            for found_step in api.containers(all=True, filters={"id": step}):
                yield Leftover(f"container {step}", {}, partial(api.remove_container, found_step["Id"], force=True))


def labelled(api: Any, label: str) -> list[Leftover]:
    return [*containers(api, label), *networks(api, label), *volumes(api, label)]


def _remove_network(api: Any, network: str) -> None:
    # A container that is not ours may have joined. It is let go, not removed.
    for container in api.inspect_network(network).get("Containers") or ():
        with suppress(APIError):
            api.disconnect_container_from_network(container, network, force=True)
    api.remove_network(network)


def sweep(api: Any, run_id: str, project: str | None, record: Record | None = None) -> list[str]:
    """Returns what it removed. With the run's `record`, all in its directories then belongs to this user."""
    labels = [f"{RUN_LABEL}={run_id}"] + ([f"{PROJECT_LABEL}={project}"] if project else [])
    removed: dict[str, Leftover] = {}
    for step in build_steps(api, Path(record.results, LIVE_LOGS, "up.log")) if record else ():
        with suppress(APIError):
            step.remove()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        seen, refusals = [], []
        for kinds in ((containers,), (networks, volumes)):
            found = {item.name: item for kind in kinds for label in labels for item in kind(api, label)}
            for removal in [in_thread(partial(_remove, item)) for item in found.values()]:
                try:
                    removal.result()
                except EngineRefusal as refusal:
                    refusals.append(str(refusal))
            seen += list(found)
            removed |= found
        if not seen:
            break
        if time.monotonic() > deadline:
            raise RunError(f"could not remove {', '.join(seen)}; try `harness clean`", "\n".join(refusals))
        time.sleep(0.1 if refusals else 0)
    image = next((item.image for item in removed.values() if item.image), None)
    for directory in (record.results, record.merged_directory, RunFiles.of(run_id).path) if record else ():
        if directory:
            reclaim(api, run_id, Path(directory), image)
    return list(removed)


def _remove(item: Leftover) -> None:
    with suppress(NotFound):
        item.remove()
