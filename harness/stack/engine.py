"""The Docker engine's API, usable from the event loop."""

import asyncio
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException
from docker.utils import kwargs_from_env

from harness.model.errors import RunError
from harness.system.state import folder_in_home, new_id, state_directory

T = TypeVar("T")
RUN_LABEL = "scenario-harness.run"
HOME_LABEL = "scenario-harness.home"
PROJECT_LABEL = "com.docker.compose.project"
SERVICE_LABEL = "com.docker.compose.service"
ONE_OFF_LABEL = "com.docker.compose.oneoff"
_PING_EVERY, _PING_SECONDS = 1, 10
_SILENT = "the Docker engine stopped answering during the run; restart it, and then run `harness clean`"
ENGINE_ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError)


class EngineRefusal(RunError):
    """The engine answered, and said no."""


def home() -> str:
    """Tells this user's runs from those of others who share the engine."""
    machine = socket.gethostname()
    if sys.platform == "darwin":
        # A Mac takes its host name from the network. A link is made whole or not at all, whoever else tries.
        link = folder_in_home() / "machine"
        link.parent.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(new_id())
        machine = os.readlink(link)
    return f"{machine}:{state_directory()}"


def run_labels(run_id: str) -> dict[str, str]:
    return {RUN_LABEL: run_id, HOME_LABEL: home()}


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise EngineRefusal(f"the Docker engine refused: {error.explanation}") from None
    except ENGINE_ERRORS as error:
        raise RunError("the Docker engine does not answer; start it, or see `harness doctor`", str(error)) from None


def engine_variables(env: Mapping[str, str]) -> dict[str, str]:
    # Never empty, or the library would read this process's own.
    return {"DOCKER_HOST": ""} | {name: value for name, value in env.items() if name.startswith("DOCKER_")}


def connect(env: Mapping[str, str], timeout: int = 60) -> Any:
    variables = engine_variables(env)
    with engine_errors():
        where: dict[str, Any] = dict(kwargs_from_env(environment=variables))
        # Before 7.2 the library ignores contexts, and would reach another engine than the command does.
        if "base_url" not in where:
            context = docker.ContextAPI.get_context(variables.get("DOCKER_CONTEXT"))
            if context is None:
                raise RunError("the chosen Docker context does not exist; see `docker context ls`")
            where = {"base_url": context.Host, "tls": context.TLSConfig} | where
        api: Any = docker.APIClient(**where, timeout=min(timeout, 10), max_pool_size=64)
    api.timeout = timeout
    # Requests would otherwise look for proxy settings and .netrc on every call.
    api.trust_env = not api.base_url.startswith("http+docker://")
    return api


def in_thread(work: Callable[[], T]) -> "Future[T]":
    """A thread of its own: these block for long, and none may queue behind another or hold up the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            with engine_errors():
                future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Engine:
    def __init__(self, api: Any) -> None:
        self.api = api
        self._changes: set[Future[Any]] = set()
        self._silence: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def watch(self, fail: Callable[[RunError], None]) -> None:
        """An engine that has frozen would keep each call waiting for its own long limit."""

        async def keep_asking() -> None:
            while True:
                await asyncio.sleep(_PING_EVERY)
                try:
                    ping = partial(self.api.get, f"{self.api.base_url}/_ping", timeout=_PING_SECONDS)
                    await asyncio.wrap_future(in_thread(ping))
                    self._silence = (
                        asyncio.get_running_loop().create_future() if self._silence.done() else self._silence
                    )
                except RunError:
                    if not self._silence.done():
                        self._silence.set_result(None)
                    fail(RunError(_SILENT))

        self._watching = asyncio.create_task(keep_asking())

    async def _answer(self, future: "Future[T]") -> T:
        answer = asyncio.wrap_future(future)
        try:
            await asyncio.wait([answer, self._silence], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            if not answer.done():
                raise RunError(_SILENT)
            return answer.result()
        finally:
            answer.cancel()

    async def ask(self, call: Callable[..., T], *arguments: Any, **options: Any) -> T:
        return await self._answer(in_thread(lambda: call(*arguments, **options)))

    async def change(self, call: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """A call that makes something. It runs on if its caller is cancelled, so teardown must wait for it."""
        future = in_thread(lambda: call(*arguments, **options))
        self._changes.add(future)
        future.add_done_callback(self._changes.discard)
        return await self._answer(future)

    async def changes_done(self) -> None:
        if pending := list(self._changes):
            await self.ask(wait, pending, 3)
