"""Nodes as plain data, by the rules of YAML 1.2."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from harness.load.nodes import IMPLICIT, MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY, line_of
from harness.load.variables import Variables
from harness.matching.json import MAX_DIGITS, as_text, exact_number
from harness.matching.operators import as_argument, as_literal
from harness.model.base import Invalid
from harness.model.errors import Problems, Refused
from harness.model.template import Becomes, Template
from harness.templates.filling import undefined_in, value_of
from harness.templates.language import has_syntax, uses
from harness.templates.places import Place

NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
# No leading zeros: 007 and 0800 are far more often text than numbers.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]{1,4})?")


def is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and not node.tag.endswith(":str")


def is_null(node: Node) -> bool:
    return type(node) is ScalarNode and node.value in NULLS and is_plain(node)


def typed(text: str) -> Any:
    """What an unquoted scalar means."""
    if text in NULLS:
        return None
    if len(text) < MAX_DIGITS and (number := _NUMBER.fullmatch(text)):
        return exact_number(text) if any(number.groups()) else int(text)
    return _BOOLEANS.get(text, text)


def _as_written(text: str, value: Any) -> Any:
    """What is sent keeps its digits: 10.0 and 19.90 are not 10 and 19.9 to a server with types."""
    return value if isinstance(value, bool) or "." not in text or repr(value) == text else Decimal(text)


def literal_in(node: Node) -> Node | None:
    """The value of `{$literal: ...}`."""
    is_literal = type(node) is MappingNode and len(node.value) == 1 and node.value[0][0].value == "$literal"
    return node.value[0][1] if is_literal else None


class PlainReader:
    """Without `variables`, no text is a template. With `any_tag`, it passes over tags such as Compose's `!reset`."""

    def __init__(self, file: Path, variables: Variables | None = None, *, any_tag: bool = False) -> None:
        self.file = file
        self.variables = variables
        self.any_tag = any_tag
        self.problems = Problems()
        self.has_templates = False
        # Those of the fields around the node that is being read, such as "expected".
        self.marks: frozenset[str] = frozenset()
        self._values = 0

    @contextmanager
    def marked(self, *marks: str) -> Iterator[None]:
        outer, self.marks = self.marks, self.marks.union(marks)
        try:
            yield
        finally:
            self.marks = outer

    def complain(self, node: Node, message: str, *path: str | int) -> None:
        self.problems.add(self.file, message, line_of(node, *path))

    def visit(self, node: Node, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            raise Refused.at(self.file, f"{TOO_DEEP}, or has an alias that contains itself", line_of(node))
        if self._values > MAX_VALUES:
            raise Refused.at(self.file, f"{TOO_MANY} once its aliases are expanded", 1)
        if node.tag != IMPLICIT and not self.any_tag and not node.tag.startswith("tag:yaml.org"):
            self.complain(node, f"'{node.tag}' reads as a YAML tag; put the value in quotes")

    def plain(self, node: Node, depth: int = 0, place: Place = "text") -> Any:
        self.visit(node, depth)
        if isinstance(node, MappingNode):
            if self.fills_in and (literal := literal_in(node)):
                with self.marked("verbatim"):
                    value = self.plain(literal, depth + 1)
                return as_literal(value) if "expected" in self.marks else value
            return dict(self._entry(key, value, depth) for key, value in self.entries(node, depth).values())
        if isinstance(node, SequenceNode):
            return [self.plain(item, depth + 1) for item in node.value]
        value = typed(node.value) if is_plain(node) else node.value
        if isinstance(value, int | float | Decimal) and "expected" not in self.marks and not self.any_tag:
            return _as_written(node.value, value)
        return (
            self.filled(node, "expected" if "expected" in self.marks else "data", place)
            if value is node.value
            else value
        )

    def _entry(self, key: Node, node: Node, depth: int) -> tuple[str, Any]:
        value = self.plain(node, depth + 1, "regex" if key.value == "$regex" else "text")
        return as_text(self.filled(key)), as_argument(key.value, value) if self.has_syntax(node) else value

    @property
    def fills_in(self) -> bool:
        return self.variables is not None and "verbatim" not in self.marks

    def has_syntax(self, node: Node) -> bool:
        return type(node) is ScalarNode and has_syntax(node.value) and self.fills_in

    def filled(self, node: Node, becomes: Becomes = "text", place: Place = "text") -> Any:
        """A scalar, with its variables filled in; or a Template, if that must wait for the run."""
        if not self.has_syntax(node):
            return node.value
        variables = self.variables
        assert variables
        try:
            used = uses(node.value)
            template = Template.of(node.value, line_of(node), used.names, becomes, per_event="per_event" in self.marks)
            later = variables.set_by_the_run(used.variables)
            unset = sorted(used.required.difference(variables.values, later))
            if unset and variables.complete:
                raise Invalid(f"the variable {unset[0]} is not set; export it, or add it to env in harness.yaml")
            if not (used.names or later or unset):
                return value_of(template, {"env": variables.values}, place)
            for message in () if variables.in_steps else undefined_in(template, ()):
                raise Invalid(message)
        except Invalid as fault:
            self.complain(node, str(fault))
            return Template.of(node.value, line_of(node), frozenset(), becomes, per_event=False)
        self.has_templates = True
        template.variables = {name: variables.values[name] for name in used.variables if name in variables.values}
        return template

    def entries(self, node: Node, depth: int) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys, with `<<` merged in."""
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self.complain(key, 'a key must be text; put a value that starts with {{ in quotes: "{{ name }}"')
            elif key.value == "<<" and is_plain(key):
                for base in value.value if isinstance(value, SequenceNode) else [value]:
                    self.visit(base, depth + 1)
                    if isinstance(base, MappingNode):
                        merged = self.entries(base, depth + 1) | merged
                    else:
                        self.complain(key, "'<<' merges mappings; give it an alias of one")
            elif key.value in own:
                self.complain(
                    key, f"'{key.value}' is given twice (first on line {line_of(own[key.value][0])}); keep one"
                )
            else:
                own[key.value] = key, value
        return merged | own if merged else own
