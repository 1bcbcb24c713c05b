"""Set-ups in which no container can connect to the harness."""

import sys
from pathlib import Path
from typing import Any

_IN_A_CONTAINER = ("/.dockerenv", "/run/.containerenv")
_DESKTOPS = ("Docker Desktop", "OrbStack", "Rancher Desktop")


def why_out_of_reach(api: Any) -> str | None:
    """For an engine whose bridges are not on this machine."""
    info, parts = api.info(), [part.get("Name", "") for part in api.version().get("Components") or ()]
    if any("Podman" in part for part in parts):
        return "Podman keeps its networks in a namespace or a machine of its own"
    if sys.platform != "linux" or any(name in info.get("OperatingSystem", "") for name in _DESKTOPS):
        return None
    if any("rootless" in option for option in info.get("SecurityOptions") or ()):
        return "rootless Docker keeps its networks in a namespace of their own"
    if any(Path(marker).exists() for marker in _IN_A_CONTAINER):
        return "the harness runs in a container, as in a job with `container:`, beside the engine's networks"
    return None
