"""Keeps history as runs go on. It writes from a thread of its own, and no trouble of it changes a verdict."""

import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from harness.load.project import Project, settings_of
from harness.matching.json import encode
from harness.model.progress import Progress
from harness.model.resources import Resource, TestPlan
from harness.model.result import Result
from harness.store.history import Entry, Repository, open_repository

_GATHER_SECONDS = 0.25


class Recorder:
    def __init__(self, open_it: Callable[[], Repository], limit: int) -> None:
        self._open = open_it
        self._limit = limit
        self._pending: dict[str, Entry | None] = {}
        self._lock = threading.Lock()
        self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, daemon=True)

    @classmethod
    def of(cls, project: Project | None) -> "Recorder":
        return cls(lambda: open_repository(project), settings_of(project).history_limit)

    def __enter__(self) -> "Recorder":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join()

    def _write_until_closed(self) -> None:
        try:
            repository, last = self._open(), False
            while not last:
                self._wake.wait(_GATHER_SECONDS)
                self._wake.clear()
                last = self._closing
                with self._lock:
                    pending, self._pending = self._pending, {}
                if entries := list(filter(None, pending.values())):
                    repository.save(entries)
                if withdrawn := [key for key, entry in pending.items() if entry is None]:
                    repository.delete(withdrawn)
            repository.prune(keep=self._limit)
            repository.close()
        except Exception as error:
            print(f"history was not recorded: {error}", file=sys.stderr)

    def _put(self, *entries: Entry) -> None:
        with self._lock:
            self._pending.update((entry.id, entry) for entry in entries)

    def withdraw(self, run_id: str) -> None:
        with self._lock:
            self._pending[run_id] = None

    def scheduled(self, run_id: str, kind: str, name: str) -> None:
        self._put(Entry(run_id, kind, name, "scheduled", time.time(), pid=os.getpid()))

    def running(self, run_id: str, kind: str, name: str) -> None:
        self._put(Entry(run_id, kind, name, "running", time.time(), pid=os.getpid()))

    def progress(self, run_id: str, event: Progress) -> None:
        if event.id:
            self._put(Entry(event.id, event.kind, event.name, event.state, time.time(), run=run_id, pid=os.getpid()))

    def finished(self, run_id: str, kind: str, result: Result, plan: TestPlan, secrets: Iterable[str] = ()) -> None:
        now = time.time()
        resources: list[Any] = [*filter(None, [plan.environment]), *plan.tests, *(suite for suite, _ in plan.suites)]
        self._put(*_resource_entries(resources, secrets, now))
        for test in result.tests:
            began, cause = test.started_at or now, test.cause[:1000]
            self._put(
                Entry(
                    test.id, "test", test.test_name, test.status, began, test.seconds, cause, run_id, body=encode(test)
                )
            )
        for suite in result.suites:
            began, reason = suite.started_at or now, f"{suite.passed} of {suite.total} passed"
            seconds = (suite.finished_at or began) - began
            self._put(
                Entry(
                    suite.id,
                    "testsuite",
                    suite.testsuite_name,
                    suite.status,
                    began,
                    seconds,
                    reason,
                    run_id,
                    body=encode(suite),
                )
            )
        body = encode(replace(result, tests=[], suites=[]))
        self._put(
            Entry(
                run_id,
                kind,
                result.scenario,
                result.status,
                result.started_at or now,
                result.seconds,
                result.reason,
                body=body,
            )
        )
        self._wake.set()


def _resource_entries(resources: list[Resource[Any]], secrets: Iterable[str], now: float) -> Iterable[Entry]:
    """Named by their content, so that a file that has not changed is stored once."""
    if not resources:
        return
    from harness.store.credentials import Credentials, as_data
    from harness.store.masking import Masker

    masker = Masker.random(secrets)
    credentials = Credentials()
    specs = [
        credentials.masked_within(as_data(getattr(resource.spec, "written", resource.spec)), masker.mask)
        for resource in resources
    ]
    for resource, spec in zip(resources, masker.including(credentials.learned).within(specs), strict=True):
        body = masker.blanked(encode({"kind": resource.kind, "name": resource.name, "spec": spec}))
        yield Entry(hashlib.sha256(body).hexdigest()[:24], resource.kind, resource.name, "", now, body=body)
