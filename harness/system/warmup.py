"""Shortens start-up."""

import gc
import threading
from contextlib import suppress
from importlib import import_module


def import_meanwhile(*modules: str) -> None:
    """While this thread reads files or waits for a command. Whoever needs one still imports it as usual."""

    def load() -> None:
        with suppress(ImportError):
            for module in modules:
                import_module(module)

    threading.Thread(target=load, daemon=True).start()


def collect_less_often() -> None:
    """For a process of the harness's own. Nearly all that it allocates lives to its end."""
    gc.set_threshold(100_000, 20, 100)
