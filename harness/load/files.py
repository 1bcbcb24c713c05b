"""Files that a Test or a fixture names, relative to its own."""

import os
from pathlib import Path
from typing import Any

from harness.matching.operators import as_literal
from harness.model.base import Invalid

MAX_FILE_BYTES = 64 << 20


def existing_file(directory: Path, name: str) -> str:
    path = os.path.abspath(directory / name)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise Invalid(f"there is no readable file {path}; the path is relative to the file that names it")
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise Invalid(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB for a body")
    return path


def expected_part(directory: Path, part: Any) -> Any:
    """`{file: PATH}` stands for its content, in the form in which a part that came is compared."""
    if not (isinstance(part, dict) and "file" in part):
        return part
    if part.keys() != {"file"} or type(part["file"]) is not str:
        raise Invalid("an expected part is text, a matcher, or {file: PATH} with a fixed path")
    return as_literal(Path(existing_file(directory, part["file"])).read_bytes().decode(errors="backslashreplace"))
