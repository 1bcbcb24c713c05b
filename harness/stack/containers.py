"""A project's containers, and what can be read from or run in one."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from harness.evidence.follow import LineSplitter
from harness.stack.engine import ENGINE_ERRORS, ONE_OFF_LABEL, PROJECT_LABEL, SERVICE_LABEL
from harness.system.output import MAX_OUTPUT_BYTES, Output, too_much_output

MAX_LOG_LINES = 50_000
MAX_LOG_BYTES = 32 << 20
_LINES_OF_A_SPAN = 80


class Container(NamedTuple):
    """`name` is the service's, with a number from the second replica on."""

    id: str
    service: str
    name: str
    depends_on: tuple[str, ...] = ()

    @classmethod
    def labelled(cls, container_id: str, labels: dict[str, str]) -> "Container | None":
        if SERVICE_LABEL not in labels or labels.get(ONE_OFF_LABEL) != "False":
            return None
        service, number = labels[SERVICE_LABEL], labels.get("com.docker.compose.container-number", "1")
        needs = tuple(need.partition(":")[0] for need in labels.get("com.docker.compose.depends_on", "").split(","))
        return cls(container_id, service, service if number == "1" else f"{service}.{number}", needs)


def list_containers(api: Any, project: str, **filters: str) -> list[Container]:
    listed = api.containers(all=True, filters={"label": f"{PROJECT_LABEL}={project}", **filters})
    found = (Container.labelled(entry["Id"], entry["Labels"]) for entry in listed)
    return sorted(filter(None, found), key=lambda container: container.name)


def execute(api: Any, container: Container, command: Sequence[str], **options: Any) -> Output:
    execution = api.exec_create(container.id, list(command), **options)
    stdout, stderr = bytearray(), bytearray()
    # Streamed, because only then does the client's time limit not apply.
    for out, err in api.exec_start(execution, stream=True, demux=True):
        for kept, piece in ((stdout, out), (stderr, err)):
            kept += piece or b""
            if len(kept) > MAX_OUTPUT_BYTES:
                raise too_much_output()
    while (state := api.exec_inspect(execution))["ExitCode"] is None:
        threading.Event().wait(0.005)
    return Output.of(state["ExitCode"], bytes(stdout), bytes(stderr))


def last_lines(api: Any, container: Container, count: int = 20) -> str:
    with suppress(*ENGINE_ERRORS):
        return str(api.logs(container.id, tail=count)[-4000:].decode(errors="replace").rstrip())
    return ""


def lines_during(api: Any, container: Container, spans: Sequence[tuple[float, float]]) -> list[str]:
    kept: list[deque[str]] = [deque(maxlen=_LINES_OF_A_SPAN) for _ in spans]
    splitter, since = LineSplitter(), min(began for began, _ in spans)
    for piece in api.logs(container.id, stream=True, follow=False, timestamps=True, since=since, tail=MAX_LOG_LINES):
        for line in splitter.split(piece):
            stamp, _, text = line[:1000].decode(errors="replace").partition(" ")
            with suppress(ValueError):
                at = datetime.fromisoformat(stamp).timestamp()
                for lines in (lines for lines, span in zip(kept, spans, strict=True) if span[0] <= at <= span[1]):
                    lines.append(text.rstrip())
    return ["\n".join(lines) for lines in kept]


def save_log(api: Any, container: Container, path: Path) -> None:
    """The end of it, which is where a failure shows."""
    kept, is_cut = bytearray(), False
    for piece in api.logs(container.id, stream=True, follow=False, tail=MAX_LOG_LINES):
        kept += piece
        if len(kept) > MAX_LOG_BYTES:
            del kept[:-MAX_LOG_BYTES]
            is_cut = True
    note = b"[harness: only the end of this log is kept]\n"
    path.write_bytes(note + kept if is_cut or kept.count(b"\n") >= MAX_LOG_LINES else kept)


def follow_log(api: Any, container: Container, path: Path, since: float | None, stopped: threading.Event) -> None:
    """Appends a container's output to a file in whole lines, since replicas share it, and across restarts."""
    born = api.inspect_container(container.id)["State"]["StartedAt"]
    first = api.logs(container.id, stream=True, follow=True, since=since)
    file = path.open("ab", buffering=0)

    def copy() -> None:
        stream, life, splitter = first, born, LineSplitter()
        with file, suppress(*ENGINE_ERRORS):
            while True:
                for piece in stream:
                    if stopped.is_set():
                        return
                    file.write(b"".join(line + b"\n" for line in splitter.split(piece)))
                ended, last_life = time.time(), life
                while (life := api.inspect_container(container.id)["State"]["StartedAt"]) == last_life:
                    if stopped.wait(0.1):
                        return
                # A process can log a little before the engine notes that it has started.
                resume = min(ended, datetime.fromisoformat(life).timestamp())
                stream = api.logs(container.id, stream=True, follow=True, since=resume)

    threading.Thread(target=copy, daemon=True).start()


def describe_end(api: Any, container: Container, what: str) -> tuple[str, str]:
    """A sentence that names the service, and the output that shows why."""
    details = []
    with suppress(*ENGINE_ERRORS):
        state = api.inspect_container(container.id)["State"]
        if state["OOMKilled"] and "memory" not in what:
            what += ", out of memory"
        if checks := (state.get("Health") or {}).get("Log"):
            details.append(f"last health check (exit code {checks[-1]['ExitCode']}): {checks[-1]['Output'].strip()}")
    details.append(f"last lines of {container.name}:\n{last_lines(api, container) or '(none)'}")
    return f"service {container.name} {what}", "\n".join(details)
