"""What a repository loses when the harness replaces its own runner."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from harness.load.project import E2E

# Every script gets these from the run.
STILL_SET = frozenset(
    (
        *("REPO_ROOT", "SCENARIO_ID", "SCENARIO_DIR", "SCENARIO_FAMILY"),
        *("E2E_RESULTS_DIR", "E2E_LOG_DIR", "COMPOSE_PROJECT_NAME"),
    )
)
MOVED_KEYS = {
    "policy": "oracle.policy",
    "expected_count": "oracle.sink.counts.expected",
    "actual_count": "oracle.sink.counts.actual",
    "missing_count": "oracle.sink.counts.missing",
    "duplicate_count": "oracle.sink.counts.duplicate",
    "extra_count": "oracle.sink.counts.unexpected",
    "order_violations": "oracle.sink.counts.reordered",
    "null_field_violations": "oracle.sink.counts.incomplete",
    "*_preview": "oracle.sink.findings",
    "source_*": "oracle.source",
}
_OLD_KEY = re.compile(
    r"\b(?:source_)?(?:(?:expected|actual|missing|duplicate|extra|null_field)_(?:count|preview)"
    r"|(?:order|null_field)_violations)\b|\bsource_(?:checked|passed)\b"
)
_FUNCTION = re.compile(r"^[ \t]*(?:function +(\w+)|(\w+) *\(\))", re.MULTILINE)
_COMMAND_START = r"(?:^|[;&|]|\b(?:then|else|do) )[ \t]*"
_EXPORT = re.compile(rf"{_COMMAND_START}(?:export|(?:declare|typeset) +-\w*x\w*) +([^;&|\n]*)", re.MULTILINE)
_ASSIGNMENT = re.compile(rf"(?:{_COMMAND_START}(?:readonly +|declare +(?:-\w+ +)*)?|\$\{{)([A-Z]\w*):?=", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)
_VALUE = re.compile(r"""\$\([^()]*\)|"[^"\n]*"|'[^'\n]*'""")


def _functions(script: str) -> set[str]:
    return {keyword or bare for keyword, bare in _FUNCTION.findall(script)}


def _variables(script: str, *, sourced: bool) -> set[str]:
    """A file that is sourced also hands on those that it does not export."""
    script = _COMMENT.sub("", script).replace("\\\n", " ")
    words = (word for line in _EXPORT.findall(_VALUE.sub("", script)) for word in line.split())
    names = {name for word in words if (name := word.partition("=")[0]).isidentifier()}
    if sourced or re.search(r"\bset +(-\w*a|-o allexport)", script):
        names.update(_ASSIGNMENT.findall(script))
    return names - {"IFS"}


def set_aside(root: Path, file: Path) -> Iterator[str]:
    theirs, sourced = file.read_text(errors="replace"), file.name == "common.sh"
    ours = (Path(__file__).parents[1] / "lifecycle/common.sh").read_text()
    names = (file.with_name(f"{file.name}.orig{number or ''}") for number in count())
    copy = file.rename(next(name for name in names if not name.exists()))
    yield f"kept your {file.name} as {copy.relative_to(root)}"
    if sourced and (gone := sorted(_functions(theirs) - _functions(ours))):
        yield f"the new common.sh lacks {', '.join(gone)}; a script that calls one must source the copy instead"
    if file.suffix == ".sh" and (gone := sorted(_variables(theirs, sourced=sourced) - STILL_SET)):
        yield f"the new {file.name} does not set {', '.join(gone)}; put those that you use under env in harness.yaml"


def moved_keys(root: Path) -> Iterator[str]:
    yield "these keys of result.json have moved:"
    yield from (f"  {old} is now {new}" for old, new in MOVED_KEYS.items())
    for folder in (E2E, ".github", "scripts"):
        for file in sorted((root / folder).rglob("*")):
            is_code = file.suffix in (".py", ".sh", ".js", ".jq", ".yml", ".yaml") and file.is_file()
            is_theirs = not {"results", ".venv", "node_modules"} & set(file.relative_to(root).parts)
            if is_code and is_theirs and (used := sorted(set(_OLD_KEY.findall(file.read_text(errors="replace"))))):
                yield f"{file.relative_to(root)} names {', '.join(used)}"
