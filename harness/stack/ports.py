"""The TCP ports on which a container listens for others."""

import ipaddress
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.stack.containers import Container, execute
from harness.stack.engine import Engine, EngineRefusal

_LISTENING = re.compile(r"^ *\d+: (\w+):(\w{4}) \w+:\w+ 0A", re.MULTILINE)
_TABLES = ("net/tcp", "net/tcp6")


def exposed_ports(found: dict[str, Any], protocol: str = "tcp") -> set[int]:
    ranges = (port.partition("/") for port in found["Config"].get("ExposedPorts") or ())
    ends = (span.split("-") for span, _, kind in ranges if (kind or "tcp") == protocol)
    return {port for span in ends for port in range(int(span[0]), int(span[-1]) + 1)}


def _is_loopback(digits: str) -> bool:
    """The kernel prints each word of an address in the machine's byte order."""
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def local_process(found: dict[str, Any]) -> Path | None:
    """With an engine elsewhere, the number of its first process is another's here."""
    process = Path(f"/proc/{found['State']['Pid']}")
    with suppress(OSError):
        if found["Id"] in (process / "cgroup").read_text():
            return process
    return None


async def listening_ports(engine: Engine, container: Container, found: dict[str, Any]) -> set[int] | None:
    """None if that cannot be told, as for an image without `cat` on an engine elsewhere."""
    text = ""
    with suppress(OSError, EngineRefusal):
        if process := local_process(found):
            text = "".join(table.read_text() for name in _TABLES if (table := process / name).exists())
        else:
            reading = ["cat", *(f"/proc/{name}" for name in _TABLES)]
            text = (await engine.ask(execute, engine.api, container, reading)).stdout
    if "local_address" not in text:
        return None
    return {int(port, 16) for address, port in _LISTENING.findall(text) if not _is_loopback(address)}
