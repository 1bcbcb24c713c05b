"""The run's networks. They come before its containers, so that listeners can bind to their gateways."""

import asyncio
import ipaddress
import random
from typing import Any, NamedTuple

from harness.model.errors import RunError
from harness.stack.engine import PROJECT_LABEL, RUN_LABEL, Engine, EngineRefusal
from harness.stack.isolate import Model
from harness.system.state import RunFiles
from harness.system.turns import Waiting

_POOLS_EXHAUSTED = ("fully subnetted", "could not find an available, non-overlapping", "overlaps")


class Network(NamedTuple):
    id: str
    name: str
    gateway: str | None
    internal: bool
    subnet: str | None = None


async def create_networks(
    engine: Engine, wanted: dict[str, Model], project: str, labels: dict[str, str], waiting: Waiting
) -> dict[str, Network]:
    labels = labels | {PROJECT_LABEL: project}
    if isinstance(made := await _create_all(engine, wanted, labels), dict):
        return made
    with waiting("waiting for another run to free a Docker network"):
        while True:
            await asyncio.sleep(random.uniform(0.2, 0.6))
            holders = await engine.ask(engine.api.networks, filters={"label": RUN_LABEL})
            if isinstance(made := await _create_all(engine, wanted, labels), dict):
                return made
            runs = [RunFiles.of(network["Labels"][RUN_LABEL]) for network in holders]
            if not any(run.alive and not run.kept for run in runs):
                remedy = "free some with `harness down`, `harness clean` or `docker network prune`"
                lack = (
                    "a network's subnet is in use"
                    if "overlaps" in str(made)
                    else "the engine has no address left for a network"
                )
                raise RunError(f"{lack}, and no run is about to free one; {remedy}", str(made))


async def _create_all(
    engine: Engine, wanted: dict[str, Model], labels: dict[str, str]
) -> dict[str, Network] | EngineRefusal:
    """All or none: runs that each held a part could wait for one another for ever."""
    made: dict[str, Network] = {}
    try:
        for key, spec in wanted.items():
            made[key] = await engine.change(_create, engine.api, spec, labels | {"com.docker.compose.network": key})
    except EngineRefusal as refusal:
        if not any(words in str(refusal) for words in _POOLS_EXHAUSTED):
            raise
        for network in made.values():
            await engine.change(engine.api.remove_network, network.id)
        return refusal
    return made


def _create(api: Any, spec: Model, labels: dict[str, str]) -> Network:
    if spec.get("enable_ipv4") is False:
        raise RunError(f"the network {spec['name']} has no IPv4, which the harness needs to reach its services")
    ipam = spec.get("ipam") or {}
    pool_keys = {"subnet": "Subnet", "ip_range": "IPRange", "gateway": "Gateway", "aux_addresses": "AuxiliaryAddresses"}
    pools = [{pool_keys[k]: v for k, v in pool.items() if k in pool_keys} for pool in ipam.get("config") or ()]
    created = api.create_network(
        spec["name"],
        driver=spec.get("driver"),
        options=spec.get("driver_opts"),
        ipam={"Driver": ipam.get("driver", "default"), "Config": pools, "Options": ipam.get("options")}
        if ipam
        else None,
        check_duplicate=True,
        internal=bool(spec.get("internal")),
        labels=(spec.get("labels") or {}) | labels,
        enable_ipv6=bool(spec.get("enable_ipv6")),
        attachable=spec.get("attachable"),
    )
    given = api.inspect_network(created["Id"])["IPAM"]["Config"] or ()
    pool: Model = next((pool for pool in given if ":" not in pool["Subnet"]), {})
    gateway = pool and (
        pool.get("Gateway") or next(ipaddress.ip_network(pool.get("IPRange") or pool["Subnet"]).hosts())
    )
    return Network(
        created["Id"], spec["name"], str(gateway) if gateway else None, bool(spec.get("internal")), pool.get("Subnet")
    )
