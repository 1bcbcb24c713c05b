"""One document of a file: its value, and the line of any part of it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from yaml import MappingNode, Mark, Node

from harness.load.nodes import IMPLICIT, line_of, read_nodes
from harness.load.plain import PlainReader
from harness.load.typed import TypedReader, shape_of
from harness.load.variables import Variables
from harness.model.errors import Problem, Refused

T = TypeVar("T")


@dataclass(frozen=True)
class Document(Generic[T]):
    value: T
    file: Path
    node: Node
    has_templates: bool = False

    def problem(self, message: str, *path: str | int) -> Problem:
        return Problem(message, str(self.file), line_of(self.node, *path))


def single_node(path: Path) -> Node:
    nodes = read_nodes(path)
    if len(nodes) > 1:
        raise Refused.at(path, "holds several documents; this kind of file takes one", line_of(nodes[1]))
    return nodes[0] if nodes else MappingNode(IMPLICIT, [], Mark("", 0, 0, 0, None, 0))


def from_node(node: Node, path: Path, model: type[T], variables: Variables | None) -> Document[T]:
    reader = TypedReader(path, variables)
    value = reader.read(node, shape_of(model))
    reader.problems.refuse_if_any()
    return Document(value, path, node, reader.has_templates)


def load(path: Path, model: type[T], variables: Variables | None = None) -> Document[T]:
    """By default, with this process's own variables."""
    return from_node(single_node(path), path, model, variables or Variables.of_caller())


def keys_of(node: Node) -> list[str]:
    """With those that `<<` merges in."""
    if not isinstance(node, MappingNode):
        return []
    keys = [key.value for key, _ in node.value]
    return list(PlainReader(Path(), any_tag=True).entries(node, 0)) if "<<" in keys else keys


def with_keys(node: Node, wanted: Callable[[str], bool]) -> Node:
    """A part of a mapping, for a file whose other keys depend on it."""
    if not isinstance(node, MappingNode):
        return node
    entries = [entry for entry in node.value if entry[0].value == "<<" or wanted(entry[0].value)]
    return MappingNode(node.tag, entries, node.start_mark)


def load_plain(path: Path) -> Document[Any]:
    """A file in someone else's format, such as a Compose file or a workflow."""
    node = single_node(path)
    reader = PlainReader(path, any_tag=True)
    value = reader.plain(node)
    reader.problems.refuse_if_any()
    return Document(value, path, node)


def yaml_file(directory: Path, stem: str) -> Path | None:
    """`stem.yaml` or `stem.yml`."""
    found = [path for suffix in (".yaml", ".yml") if (path := directory / f"{stem}{suffix}").is_file()]
    if len(found) > 1:
        raise Refused.at(found[1], f"{found[0].name} is here too; keep one")
    return found[0] if found else None
