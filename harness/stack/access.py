"""Lets this user and the containers' users, whoever they are, use each other's files in the results."""

import asyncio
import os
import struct
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.model.errors import RunError
from harness.stack.containers import execute, list_containers
from harness.stack.engine import Engine, run_labels

_DEFAULT_ACL = "system.posix_acl_default"
_OWNER, _USER, _GROUP, _MASK, _OTHERS, _NOBODY = 1, 2, 4, 16, 32, 0xFFFFFFFF
_POLL_SECONDS = 0.1


def _out_of_reach(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir() if directory.is_dir() else ():
        if path.is_symlink():
            continue
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK if path.is_dir() else os.R_OK):
            yield path
        elif path.is_dir():
            yield from _out_of_reach(path)


class SharedFolders:
    """Those in the results that containers may write to. They are open to every user only while the stack lives."""

    def __init__(self, engine: Engine, project: str, folders: Sequence[Path]) -> None:
        self._engine = engine
        self._project = project
        self._modes = {folder: folder.stat().st_mode for folder in folders}
        self._tried: set[tuple[Path, int]] = set()
        self._granting = asyncio.Lock()
        for folder in self._modes:
            folder.chmod(0o777)
            _inherit_access(folder)
        self._watching = asyncio.create_task(self._watch()) if folders and os.getuid() else None

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self.grant()

    async def grant(self) -> None:
        """A program that asks for a private file gets one in spite of the folder. Its container can open it again."""
        async with self._granting:
            with suppress(OSError, RunError):
                found = (path for folder in self._modes for path in _out_of_reach(folder)) if self._watching else ()
                if closed := {(path, path.stat().st_ctime_ns) for path in found} - self._tried:
                    self._tried |= closed
                    await self._engine.ask(self._open_from_inside, [path for path, _ in closed])

    def _open_from_inside(self, paths: Sequence[Path]) -> None:
        api = self._engine.api
        for container in list_containers(api, self._project, status="running"):
            mounts = [one for one in api.inspect_container(container.id)["Mounts"] if one["RW"]]
            # A closed directory may be a database's, which refuses to work in an open one.
            inside = [
                str(Path(mount["Destination"], path.relative_to(mount["Source"])))
                for mount in mounts
                for path in paths
                if path.is_relative_to(mount["Source"]) and path.is_file() and not os.access(path, os.R_OK)
            ]
            if inside:
                execute(api, container, ["chmod", "go+r", *inside], user="0")

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        for folder, mode in self._modes.items():
            with suppress(OSError):
                folder.chmod(mode)
                if sys.platform == "linux":
                    os.removexattr(folder, _DEFAULT_ACL)


def _inherit_access(folder: Path) -> None:
    """Whatever is made in it is this user's to read and write too, if the file system has access lists."""
    entries = [
        (_OWNER, 7, _NOBODY),
        (_USER, 7, os.getuid()),
        (_GROUP, 5, _NOBODY),
        (_MASK, 7, _NOBODY),
        (_OTHERS, 5, _NOBODY),
    ]
    if sys.platform == "linux" and os.getuid():
        with suppress(OSError):
            os.setxattr(folder, _DEFAULT_ACL, struct.pack("<I" + "HHI" * 5, 2, *(n for one in entries for n in one)))


def reclaim(api: Any, run_id: str, directory: Path, image: str | None) -> None:
    """Hands this user what containers wrote. The engine does the copying, so any image will do."""
    if not (paths := list(_out_of_reach(directory))):
        return
    config = api.create_host_config(mounts=[{"Type": "bind", "Source": str(directory), "Target": "/reclaimed"}])
    helper = api.create_container(
        image or api.images(quiet=True)[0],
        ["never-started"],
        host_config=config,
        labels=run_labels(run_id),
        network_disabled=True,
    )
    try:
        for path in paths:
            inside = Path("/reclaimed") / path.relative_to(directory)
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
