"""The harness's own failures must end a run as an error, and never pass for the system's."""

import asyncio
import resource
import ssl
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from harness.model.errors import RunError

_SPARE_FILES = 40
_OPEN_FILES = 65536
# What any peer can cause by going away.
_ORDINARY = (ConnectionError, ssl.SSLError, TimeoutError, asyncio.IncompleteReadError, asyncio.CancelledError)


def catch_background_failures(fail: Callable[[RunError], None]) -> None:
    """Those of this loop's callbacks, and of tasks that nobody awaits."""

    def handle(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, RunError) and "future" not in context:
            fail(error)
        elif error and not isinstance(error, (*_ORDINARY, RunError)):
            fail(RunError(f"the harness itself failed: {error!r}", "".join(traceback.format_exception(error))[-4000:]))

    asyncio.get_running_loop().set_exception_handler(handle)


def allow_many_connections(*, spare: int = _SPARE_FILES) -> None:
    """The spare descriptors are for removing the stack once the others have run out."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        if soft != resource.RLIM_INFINITY and soft <= most:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most - spare, hard))
