"""Rewrites a resolved Compose model so that it can run beside others."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.model.base import Address

Model = dict[str, Any]


def literal(text: str) -> str:
    """`compose config` doubles every $, so that its output can be fed back."""
    return text.replace("$$", "$")


def escaped(path: Path) -> str:
    return str(path).replace("$", "$$")


@dataclass(frozen=True)
class FixedNames:
    """The text of a scenario's own files, which may depend on a name or a port that the Compose file fixes."""

    scripts: str
    commands: str

    def on_name(self, name: str) -> bool:
        uses_docker = re.search(r"\bdocker\b(?![ -]compose)", self.scripts)
        return bool(uses_docker and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", self.scripts))

    def may_need_port(self, port: str) -> bool:
        """The harness leads its own requests to a port that has moved. A script can come by one in too many ways."""
        return bool(self.scripts or re.search(rf"(localhost|127\.0\.0\.1|\]|\}}):{port}\b", self.commands))


@dataclass
class Isolation:
    """`turns` are the things that could not be made the run's own, and `networks` those to create for it.

    `usual_project` is the name that Compose would have given it, and `published` says where each host port led.
    """

    model: Model
    project: str
    usual_project: str
    labels: dict[str, str]
    fixed_names: FixedNames
    private: list[Path]
    turns: list[str] = field(default_factory=list)
    networks: dict[str, Model] = field(default_factory=dict)
    fixed_volumes: list[str] = field(default_factory=list)
    published: dict[Address, Address] = field(default_factory=dict)
    written_to: list[Path] = field(default_factory=list)

    def apply(self) -> None:
        services = json.dumps(self.model["services"])
        for name, service in self.model["services"].items():
            service["labels"] = (service.get("labels") or {}) | self.labels
            self._container_name(name, service, services)
            self._ports(name, service, via_host="host.docker.internal" in services)
            self._binds(service)
        self._volumes()
        self._networks()

    def _own_name(self, kind: str, key: str, name: str) -> str:
        usual = f"{self.project}_{key}"
        if name == usual or not self.fixed_names.on_name(name):
            return usual
        self.turns.append(f"the {kind} name {name}")
        return name

    def _container_name(self, key: str, service: Model, services: str) -> None:
        name = service.get("container_name")
        if name and (self.fixed_names.on_name(name) or f'"container:{name}' in services):
            self.turns.append(f"the container name {name}")
            return
        service.pop("container_name", None)
        is_single = service.get("scale", (service.get("deploy") or {}).get("replicas", 1)) == 1
        if name or (is_single and self.usual_project != self.project):
            for network, attachment in (service.get("networks") or {}).items():
                aliases = [*(attachment or {}).get("aliases", ()), name or f"{self.usual_project}-{key}-1"]
                service["networks"][network] = (attachment or {}) | {"aliases": aliases}

    def _ports(self, name: str, service: Model, *, via_host: bool) -> None:
        if service.get("network_mode") == "host":
            self.turns.append("the host's network")
        for port in service.get("ports") or ():
            published = str(port.get("published") or "0")
            if published != "0" and port.get("protocol", "tcp") == "tcp":
                first, _, last = published.partition("-")
                for number in range(int(first), int(last or first) + 1):
                    self.published[Address(port.get("host_ip", "0.0.0.0"), number)] = Address(name, port["target"])
            if published != "0" and (via_host or self.fixed_names.may_need_port(published)):
                self.turns.append(f"host port {published}")
            else:
                port.pop("published", None)
                if not via_host:
                    port["host_ip"] = "127.0.0.1"

    def _binds(self, service: Model) -> None:
        for volume in service.get("volumes") or ():
            if volume["type"] != "bind":
                continue
            source = Path(literal(volume["source"]))
            if any(source.is_relative_to(directory) for directory in self.private):
                # Left to the engine, it would belong to root.
                if not source.exists():
                    source.mkdir(parents=True)
                if source.is_dir() and not volume.get("read_only"):
                    self.written_to.append(source)
            elif not volume.get("read_only") and (source.is_dir() or not source.exists()):
                self.turns.append(f"the directory {source} (mount it with :ro to share it)")

    def _volumes(self) -> None:
        for key, volume in (self.model.get("volumes") or {}).items():
            if volume.get("external"):
                self.turns.append(f"the external volume {volume['name']}")
                continue
            volume["name"] = self._own_name("volume", key, volume["name"])
            volume["labels"] = (volume.get("labels") or {}) | self.labels
            self.fixed_volumes.append(volume["name"])

    def _networks(self) -> None:
        declared = self.model.setdefault("networks", {})
        if all(network.get("external") for network in declared.values()):
            declared["harness"] = {"name": f"{self.project}_harness"}
        for key, network in declared.items():
            if network.get("external"):
                # Two runs on it would answer to each other's service names.
                self.turns.append(f"the external network {network['name']}")
                continue
            network["name"] = self._own_name("network", key, network["name"])
            self.networks[key] = network
            declared[key] = {"name": network["name"], "external": True}
