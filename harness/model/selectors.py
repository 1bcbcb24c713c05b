"""Choosing Tests for a TestSuite, and scenarios for a suite."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from harness.model.base import Invalid, Model, Text, require_unique
from harness.model.errors import suggestion


class Candidate(NamedTuple):
    name: str
    id: str | None
    tags: tuple[str, ...]


class Selectors(Model, frozen=True):
    ids: tuple[Text, ...] = ()
    names: tuple[Text, ...] = ()
    tags: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        if not (self.ids or self.names or self.tags):
            raise Invalid("give at least one of ids, names and tags")
        for field in self.__struct_fields__:
            require_unique(getattr(self, field), "the selector", field)

    def select(self, candidates: Sequence[Candidate]) -> tuple[list[str], list[Invalid]]:
        """The chosen names, sorted, and what is wrong with each entry that chose nothing."""
        chosen: set[str] = set()
        faults = []
        for field, index, entry, owners in self._entries(candidates):
            try:
                for key in _matching(entry, owners, field):
                    chosen.update(owners[key])
            except Invalid as fault:
                faults.append(Invalid(str(fault), field, index))
        return sorted(chosen), faults

    def _entries(self, candidates: Sequence[Candidate]) -> Iterator[tuple[str, int, str, dict[str, list[str]]]]:
        owners: dict[str, dict[str, list[str]]] = {"ids": {}, "names": {}, "tags": {}}
        for name, identifier, tags in candidates:
            for field, keys in (("ids", [identifier] if identifier else []), ("names", [name]), ("tags", tags)):
                for key in keys:
                    owners[field].setdefault(key, []).append(name)
        for field, by_key in owners.items():
            for index, entry in enumerate(getattr(self, field)):
                yield field, index, entry, by_key


def _matching(entry: str, keys: dict[str, list[str]], field: str) -> list[str]:
    if entry in keys:
        return [entry]
    if field != "tags":
        if globbed := [key for key in keys if fnmatchcase(key, entry)]:
            return globbed
        prefixed = sorted(key for key in keys if key.startswith(entry))
        if len(prefixed) > 1:
            raise Invalid(f"'{entry}' starts {', '.join(prefixed[:5])}; write more of it, or '{entry}*' for all")
        if prefixed:
            return prefixed
    raise Invalid(f"the {field[:-1]} '{entry}' matches nothing; {suggestion(entry, keys)}")
