"""What the protos of the services at one address say, and so whose a call is."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from harness.model.errors import RunError, suggestion


class Schema:
    """`offered` names all services in its files. By reflection, they are known only once the system is up."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.service: Any = None
        self.offered: Sequence[str] = ()

    def method(self, name: str, service: str | None = None) -> Any:
        """`name` is Send or /package.Service/Send. Any service of the same proto will do."""
        if self.service is None:
            raise RunError("no proto yet")
        in_name, _, name = name.lstrip("/").rpartition("/")
        found = self.service
        if (wanted := in_name or service) and wanted not in (found.full_name, found.name):
            try:
                found = found.file.pool.FindServiceByName(wanted)
            except KeyError:
                raise RunError(f"the proto has no service '{wanted}'; {suggestion(wanted, self.offered)}") from None
        if name not in found.methods_by_name:
            raise RunError(f"{found.full_name} has no method '{name}'; {suggestion(name, found.methods_by_name)}")
        return found.methods_by_name[name]


def path_of(method: Any) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


def service_of(path: str) -> str:
    return path.lstrip("/").rpartition("/")[0]


def owner(neighbours: Sequence[Schema], service: str) -> Schema:
    """The one that names the service, or else the first whose files have it, or else the first."""
    for schema in neighbours:
        if schema.name == service:
            return schema
    return next((schema for schema in neighbours if service in schema.offered), neighbours[0])


class JoinedPools:
    """What the reflection service asks of a descriptor pool, answered from the first that knows."""

    def __init__(self, schemas: Sequence[Schema]) -> None:
        self._schemas = schemas

    def __getattr__(self, question: str) -> Any:
        def find(*arguments: Any) -> Any:
            for schema in (schema for schema in self._schemas if schema.service):
                with suppress(KeyError):
                    return getattr(schema.service.file.pool, question)(*arguments)
            raise KeyError(arguments)

        return find
