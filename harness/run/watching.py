"""`--watch`: the edits after which a scenario runs again."""

import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue

import watchfiles

from harness.load.dependencies import dependencies
from harness.load.layout import load_layout
from harness.load.project import Project
from harness.model.errors import Refused
from harness.stack.fingerprints import tracked

_POLL_MILLISECONDS = 100


class Edits:
    """It watches from the moment that it is made, so an edit during a run is not lost."""

    def __init__(self, project: Project, scenario_id: str) -> None:
        self._project = project
        self._scenario_id = scenario_id
        self._changes: Queue[set[Path]] = Queue()
        self._stopping, self._watching = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        self._watching.wait(10)

    def _watch(self) -> None:
        for changes in watchfiles.watch(
            self._project.root,
            watch_filter=watchfiles.DefaultFilter(ignore_paths=[f"{self._project.results}/"]),
            stop_event=self._stopping,
            rust_timeout=_POLL_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            self._watching.set()
            if changes:
                self._changes.put({Path(path) for _, path in changes})

    def _concerning(self, changed: set[Path]) -> set[Path]:
        """While its files do not load, any change may be the one that mends them."""
        project = self._project
        merged = {path for path in changed if any(part.startswith(f".{self._scenario_id}.") for part in path.parts)}
        with suppress(Refused):
            layout = load_layout(project, self._scenario_id)
            used = dependencies(project, layout)
            places = [*used.paths, *layout.layers, project.e2e / "harness.yaml"]
            return {path for path in changed - merged if used.is_open or any(map(path.is_relative_to, places))}
        return changed - merged

    def wait(self) -> list[Path]:
        """What changed during the run counts only if a service cannot have written it."""
        meanwhile: set[Path] = set()
        with suppress(Empty):
            while True:
                meanwhile |= self._changes.get_nowait()
        known = tracked(self._project.root, set(map(str, meanwhile)))
        written = {path for path in meanwhile if str(path) in known or path.suffix in (".yaml", ".yml", ".py", ".sh")}
        while not (edits := self._concerning(written) if written else set()):
            written = self._changes.get()
        return sorted(edits)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
