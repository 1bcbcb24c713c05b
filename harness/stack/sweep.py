"""Removes all of a run from the engine, by label, and checks that it is gone."""

import os
import re
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from docker.errors import APIError, NotFound

from harness.model.errors import RunError
from harness.stack.engine import PROJECT_LABEL, RUN_LABEL, EngineRefusal, in_thread, run_labels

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
    with suppress(FileNotFoundError), log.open("rb") as lines:
        steps = [found[1].decode() for line in lines if (found := _BUILD_STEP.fullmatch(line))]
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


def sweep(api: Any, run_id: str, project: str | None, results: Path | None = None) -> list[str]:
    """Returns what it removed."""
    labels = [f"{RUN_LABEL}={run_id}"] + ([f"{PROJECT_LABEL}={project}"] if project else [])
    removed: dict[str, Leftover] = {}
    for step in build_steps(api, results / "logs/up.log") if results else ():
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
    images = [item.image for item in removed.values() if item.image]
    if results and images:
        _reclaim(api, run_id, results, images[0])
    return list(removed)


def _remove(item: Leftover) -> None:
    with suppress(NotFound):
        item.remove()


def _out_of_reach(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        if path.is_symlink():
            continue
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK if path.is_dir() else os.R_OK):
            yield path
        elif path.is_dir():
            yield from _out_of_reach(path)


def _reclaim(api: Any, run_id: str, results: Path, image: str) -> None:
    """Hands this user what containers wrote as root. The engine does the copying, so the image needs no tools."""
    if not results.is_dir() or not (paths := list(_out_of_reach(results))):
        return
    config = api.create_host_config(mounts=[{"Type": "bind", "Source": str(results), "Target": "/harness-results"}])
    helper = api.create_container(
        image, ["never-started"], host_config=config, labels=run_labels(run_id), network_disabled=True
    )
    try:
        for path in paths:
            inside = Path("/harness-results") / path.relative_to(results)
            with tempfile.TemporaryFile() as theirs, tempfile.TemporaryFile() as ours:
                theirs.writelines(api.get_archive(helper, str(inside))[0])
                theirs.seek(0)
                with tarfile.open(fileobj=theirs) as source, tarfile.open(fileobj=ours, mode="w") as target:
                    for member in source:
                        member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
                        member.mode = member.mode & 0o777 | (0o700 if member.isdir() else 0o600)
                        target.addfile(member, source.extractfile(member) if member.isfile() else None)
                ours.seek(0)
                api.put_archive(helper, str(inside.parent), ours)
    finally:
        api.remove_container(helper, force=True, v=True)
