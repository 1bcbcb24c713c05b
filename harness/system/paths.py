"""Paths as a reader wants them."""

import os


def shown(path: os.PathLike[str] | str) -> str:
    """Relative to the working directory, if it lies within that."""
    return os.fspath(path).removeprefix(os.path.join(os.getcwd(), ""))
