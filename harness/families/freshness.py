"""Which services of a kept stack no longer run what their files say."""

from collections.abc import Sequence
from pathlib import Path

from harness.stack.fingerprints import Files, build_inputs, code_in, mounted_files, tracked
from harness.stack.isolate import Model


class Loaded:
    """The state of the files, taken just before the services are built and started."""

    def __init__(self, model: Model, root: Path, ignored: Sequence[Path], copied: Sequence[Path]) -> None:
        self.copied_code = code_in(copied)
        self._model, self._root, self._ignored = model, root, ignored
        services = model["services"]
        self._built = {name: build_inputs(one["build"], ignored) for name, one in services.items() if one.get("build")}
        self._read = self._mounted(writable=False)
        self._writable = self._mounted(writable=True)

    def _mounted(self, *, writable: bool) -> dict[str, Files]:
        model, root, ignored = self._model, self._root, self._ignored
        return {
            name: mounted_files(model, one, root, ignored, writable=writable) for name, one in model["services"].items()
        }

    def accept_own_writes(self) -> None:
        """As a round ends. A service may have written whatever git does not track; the rest is a user's edit."""
        now = self._mounted(writable=True)
        changed = {path for name, files in now.items() for path, _ in files.items() ^ self._writable[name].items()}
        theirs = changed - tracked(self._root, changed)
        stamps = {path: stamp for files in now.values() for path, stamp in files.items()}
        for name, files in (*self._writable.items(), *self._read.items()):
            for path in theirs & (files.keys() | (now[name].keys() if files is self._writable[name] else set())):
                files.pop(path, None)
                files.update({path: stamps[path]} if path in stamps else {})

    def to_rebuild(self, now: "Loaded") -> set[str]:
        return {name for name, files in now._built.items() if files != self._built.get(name)}

    def to_restart(self, now: "Loaded") -> set[str]:
        def mounted(state: Loaded, name: str) -> object:
            return state._read.get(name), state._writable.get(name)

        return {name for name in now._read if mounted(self, name) != mounted(now, name)}
