"""The names by which containers know each other, and leading some of them to the harness."""

from collections.abc import Collection, Iterator, Mapping

from harness.stack.isolate import Model

_LEFT_OUT = "replaced-by-a-mock"


def names_of(name: str, service: Model) -> list[str]:
    aliases = [alias for link in (service.get("networks") or {}).values() for alias in (link or {}).get("aliases", ())]
    return list(dict.fromkeys(known.lower() for known in (name, service.get("container_name"), *aliases) if known))


def service_named(services: Model, host: str) -> str | None:
    return next((name for name, service in services.items() if host in names_of(name, service)), None)


def _others(services: Model, real: str | None) -> Iterator[Model]:
    """Those with a network of their own. A service goes on knowing itself by its own name."""
    for name, service in services.items():
        if name != real and not service.get("network_mode", "").startswith(("service:", "container:", "none")):
            yield service


def _without_links_to(service: Model, target: str | None) -> list[str]:
    """Returns the names that those links gave it."""
    links = [link for link in service.get("links") or () if link.partition(":")[0] == target]
    if links:
        service["links"] = [link for link in service["links"] if link not in links]
        # A link implied this. It must differ from what Compose resolved, or no override would state it.
        service["depends_on"][target] = {"required": True} | service["depends_on"].get(target, {}) | {"restart": False}
    return [link.rpartition(":")[2] for link in links]


def name_in_hosts(services: Model, name: str, on_network: Mapping[str, str], real: str | None) -> None:
    for service in _others(services, real):
        network = next(key for key in (*(service.get("networks") or ()), *on_network) if key in on_network)
        hosts = [host for host in service.get("extra_hosts") or () if not host.startswith((f"{name}=", f"{name}:"))]
        service["extra_hosts"] = [*hosts, f"{name}={on_network[network]}"]


def name_in_dns(services: Model, name: str, container: str, real: str | None) -> None:
    """The engine's DNS asks a container's own links first, so one wins over a service of that name."""
    for service in (one for one in _others(services, real) if one.get("networks")):
        names = [name, *(names_of(real, services[real]) if real else ()), *_without_links_to(service, real)]
        links = [*service.get("external_links", ()), *(f"{container}:{one}" for one in names)]
        service["external_links"] = list(dict.fromkeys(links))


def leave_out(services: Model, mocked: Collection[str]) -> None:
    """Nothing starts them or waits for them."""
    for name in mocked:
        services[name]["profiles"] = [_LEFT_OUT]
        for service in services.values():
            _without_links_to(service, name)
            (service.get("depends_on") or {}).pop(name, None)


def lends_to_others(services: Model, name: str) -> bool:
    """Whether another cannot be created without it."""
    return any(
        f"service:{name}" in (service.get("network_mode"), service.get("pid"), service.get("ipc"))
        or name in (source.partition(":")[0] for source in service.get("volumes_from") or ())
        for service in services.values()
    )
