"""Nodes as plain data, by the rules of YAML 1.2."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from harness.load.nodes import IMPLICIT, MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY, line_of
from harness.matching.json import MAX_DIGITS, exact_number
from harness.model.errors import Problems, Refused

NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
# No leading zeros: 007 and 0800 are far more often text than numbers.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]{1,4})?")
_ENV = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")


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


class PlainReader:
    """With `env`, fills in `{{ env.NAME }}`. With `any_tag`, passes over tags such as Compose's `!reset`."""

    def __init__(self, file: Path, env: Mapping[str, str] | None = None, *, any_tag: bool = False) -> None:
        self.file = file
        self.env = env
        self.any_tag = any_tag
        self.problems = Problems()
        self._values = 0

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

    def plain(self, node: Node, depth: int = 0) -> Any:
        self.visit(node, depth)
        if isinstance(node, MappingNode):
            return {key: self.plain(value, depth + 1) for key, (_, value) in self.entries(node, depth).items()}
        if isinstance(node, SequenceNode):
            return [self.plain(item, depth + 1) for item in node.value]
        value = typed(node.value) if is_plain(node) else node.value
        return self.text(node) if isinstance(value, str) else value

    def text(self, node: Node, *, inside_json: bool = False) -> str:
        env, text = self.env, str(node.value)
        if env is None or "{{" not in text:
            return text

        def value_of(found: re.Match[str]) -> str:
            if found[1] not in env:
                self.complain(node, f"the variable {found[1]} is not set; export it, or add it to env in harness.yaml")
                return found[0]
            in_string = inside_json and len(re.findall(r'(?<!\\)"', text[: found.start()])) % 2
            return json.dumps(env[found[1]])[1:-1] if in_string else env[found[1]]

        return _ENV.sub(value_of, text)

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
