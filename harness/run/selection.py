"""Which scenarios to run: by id, suite or tag, by what a change affects, and by shard."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from harness.load.dependencies import dependencies
from harness.load.layout import Layout, all_layouts
from harness.load.project import Project
from harness.load.suites import resolve_suite
from harness.model.errors import Refused, suggestion

Chosen = dict[str, set[str]]
_SHARED = ("tests/e2e/", ".github/actions/", ".github/workflows/_", ".github/workflows/e2e-")


@dataclass(frozen=True)
class Selection:
    ids: Sequence[str] = ()
    suites: Sequence[str] = ()
    tags: Sequence[str] = ()
    everything: bool = False
    changed_since: str | None = None
    shard: tuple[int, int] | None = None


def choose(project: Project, selection: Selection) -> Chosen:
    """Each scenario, with those that it must follow. Only a change or a shard can leave none."""
    chosen: Chosen = {name: set() for name in selection.ids}
    everything = selection.everything or not (selection.ids or selection.suites or selection.tags)
    needs_all = everything or selection.suites or selection.tags or selection.changed_since
    layouts = all_layouts(project) if needs_all else []
    if everything:
        chosen |= {layout.id: set() for layout in layouts}
    for tag in selection.tags:
        if not (tagged := [layout.id for layout in layouts if tag in layout.settings.tags]):
            known = {tag for layout in layouts for tag in layout.settings.tags}
            raise Refused.because(f"no scenario has the tag '{tag}'; {suggestion(tag, known)}")
        chosen |= {name: set() for name in tagged}
    for suite in selection.suites:
        for name, earlier in resolve_suite(project, suite, layouts).after.items():
            chosen.setdefault(name, set()).update(earlier)
    if not chosen:
        raise Refused.at(project.scenarios, "has no scenario; add one with `harness new ID`")
    if selection.changed_since:
        chosen = _affected(
            project,
            {layout.id: layout for layout in layouts},
            chosen,
            changed_files(project.root, selection.changed_since),
        )
    return _shard(chosen, *selection.shard) if selection.shard else chosen


def changed_files(root: Path, ref: str) -> list[str]:
    """Since the commit that `ref` and HEAD share, uncommitted work included. Relative to `root`."""

    def git(*arguments: str) -> list[str]:
        done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False)
        if done.returncode:
            why = os.fsdecode(done.stderr).strip() or "it shares no history with HEAD"
            raise Refused.because(
                f"cannot tell what changed since {ref}: {why}; in a shallow clone, fetch more history"
            )
        return [name for name in os.fsdecode(done.stdout).split("\0") if name]

    base = git("merge-base", "--end-of-options", ref, "HEAD")[0].strip()
    edited = git("diff", "--name-only", "--no-renames", "--relative", "-z", base)
    return edited + git("ls-files", "--others", "--exclude-standard", "-z")


def _relative(project: Project, paths: Iterable[Path]) -> list[str]:
    return [os.path.relpath(path, project.root) for path in paths]


def _is_affected(project: Project, layout: Layout, changed: list[str]) -> bool:
    used = dependencies(project, layout)
    outside = any(not file.startswith(("tests/e2e/", ".github/")) for file in changed)
    if outside and (used.is_open or not layout.settings.paths):
        return True
    places = _relative(project, [*layout.layers, project.workflows / f"e2e-{layout.id}.yml", *used.paths])
    globs = [glob.removeprefix("./") for glob in layout.settings.paths]
    return any(_touches(file, places, globs) for file in changed)


def _touches(file: str, places: Sequence[str], globs: Sequence[str]) -> bool:
    inside = any(place in (".", file) or file.startswith(f"{place.rstrip('/')}/") for place in (*places, *globs))
    # A submodule's change is shown as that of its folder.
    inside |= any(place.startswith(f"{file}/") for place in (*places, *globs))
    return inside or any(fnmatchcase(file, glob) or fnmatchcase(file, glob.replace("**/", "")) for glob in globs)


def _affected(project: Project, layouts: dict[str, Layout], chosen: Chosen, changed: list[str]) -> Chosen:
    """A changed file that no scenario claims may be the product itself, so it affects all that name no `paths`."""
    own = _relative(
        project,
        (place for name in layouts for place in (project.scenarios / name, project.workflows / f"e2e-{name}.yml")),
    )
    shared = any(file.startswith(_SHARED) and not _touches(file, own, ()) for file in changed)
    # A pull request always has a change. Without one, the wrong commit is checked out, or the base is wrong.
    is_no_comparison = not changed and os.environ.get("GITHUB_ACTIONS") == "true"
    wanted = [
        name
        for name in chosen
        if name not in layouts or shared or is_no_comparison or _is_affected(project, layouts[name], changed)
    ]
    for name in wanted:
        wanted += chosen[name] - set(wanted)
    return {name: earlier for name, earlier in chosen.items() if name in wanted}


def _shard(chosen: Chosen, index: int, count: int) -> Chosen:
    """Scenarios that follow one another stay together."""
    group_of = {name: {name} for name in chosen}
    for name, earlier in chosen.items():
        joined = group_of[name].union(*(group_of[other] for other in earlier))
        group_of |= dict.fromkeys(joined, joined)
    groups = sorted({tuple(sorted(group)) for group in group_of.values()})
    return {name: chosen[name] for group in groups[index - 1 :: count] for name in group}
