"""Shortens start-up."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module


def import_meanwhile(*modules: str) -> threading.Thread:
    """While this thread reads files or waits for a command. Whoever needs one still imports it as usual."""

    def load() -> None:
        with suppress(ImportError):
            for module in modules:
                import_module(module)

    (thread := threading.Thread(target=load, daemon=True)).start()
    return thread


@contextmanager
def importing_meanwhile(*modules: str) -> Iterator[None]:
    """For a process that may exit next: the interpreter crashes if it ends in the middle of an import."""
    thread = import_meanwhile(*modules)
    try:
        yield
    finally:
        thread.join()


def collect_less_often() -> None:
    """For a process of the harness's own. Nearly all that it allocates lives to its end."""
    gc.set_threshold(100_000, 20, 100)
