"""YAML and JSON files as trees of nodes that know their lines."""

import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Mark, Node, ScalarNode, SequenceNode
from yaml._yaml import CParser

from harness.model.errors import Refused

MAX_FILE_BYTES = 16 << 20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000
IMPLICIT = "?"
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\s\[\]{},:"]+|\n')
_OPENERS = (yaml.MappingStartEvent, yaml.SequenceStartEvent)
_CLOSERS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
_INVISIBLE = {"\t": "indent with spaces, not tabs", "\xa0": "replace the no-break space here with a plain one"}
TOO_MANY = f"has more than {MAX_VALUES:,} keys and values"
TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"


class _Composer(CParser):
    """Leaves plain scalars untyped: only the model knows whether `NO` or `22:22` is text."""

    def resolve(self, *_: object) -> str:
        return IMPLICIT

    def descend_resolver(self, *_: object) -> None:
        pass

    def ascend_resolver(self) -> None:
        pass


def read_text(path: Path) -> str:
    try:
        if os.stat(path).st_size > MAX_FILE_BYTES:
            raise Refused.at(path, f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
        with open(path, "rb", buffering=0) as file:
            return file.read().decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refused.at(path, "is not UTF-8 text (UTF-16 or a Windows code page?); save it as UTF-8", line) from None
    except OSError as error:
        raise Refused.at(path, f"cannot be read: {error.strerror}") from None


def read_nodes(path: Path) -> list[Node]:
    """The file's documents, without empty ones."""
    text = read_text(path)
    if "\0" in text:
        raise Refused.at(path, "holds NUL bytes, as UTF-16 does; save it as UTF-8", 1)
    if path.suffix.lower() == ".json":
        return [_json_tree(text, path)]
    try:
        _refuse_huge_yaml(text, path)
        nodes: Iterator[Any] = yaml.compose_all(text, _Composer)  # type: ignore[arg-type]
        return [node for node in nodes if node.value != ""]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        why = ", ".join(filter(None, [error.context, error.problem]))
        near = "".join(text.split("\n")[max(0, line - 1) : line + 1])
        why += "".join(f"; {remedy}" for culprit, remedy in _INVISIBLE.items() if culprit in near)
        raise Refused.at(path, f"is not valid YAML: {why}", line + 1) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Refused.at(path, "holds a control character, which YAML does not allow; remove it", line) from None


def _refuse_huge_yaml(text: str, path: Path) -> None:
    # The C composer recurses, and would overflow the stack. A short text cannot nest that far.
    if len(text) < 10_000:
        return
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.CBaseLoader)):
        if count > MAX_VALUES:
            raise Refused.at(path, TOO_MANY, 1)
        depth += isinstance(event, _OPENERS) - isinstance(event, _CLOSERS)
        if depth > MAX_DEPTH:
            raise Refused.at(path, TOO_DEEP, event.start_mark.line + 1 if event.start_mark else 1)


def _json_tree(text: str, path: Path) -> Node:
    try:
        json.loads(text, parse_int=len)
    except json.JSONDecodeError as error:
        why = f"is not valid JSON: {error.msg} (JSON has no comments or trailing commas)"
        raise Refused.at(path, why if text.strip() else "is empty", error.lineno) from None
    except RecursionError:
        raise Refused.at(path, TOO_DEEP, 1) from None
    mark = Mark("", 0, 0, 0, None, 0)
    open_nodes: list[Node] = [SequenceNode(IMPLICIT, [])]
    tokens = [found[0] for found in islice(_JSON_TOKEN.finditer(text), MAX_VALUES + text.count("\n") + 1)]
    if len(tokens) - tokens.count("\n") > MAX_VALUES:
        raise Refused.at(path, TOO_MANY, 1)
    for token in tokens:
        if token == "\n":
            mark = Mark("", 0, mark.line + 1, 0, None, 0)
        elif token in "{[":
            open_nodes.append((MappingNode if token == "{" else SequenceNode)(IMPLICIT, [], mark))
        elif token in "}]":
            node = open_nodes.pop()
            if token == "}":
                node.value = list(zip(node.value[::2], node.value[1::2], strict=True))
            open_nodes[-1].value.append(node)
        elif token[0] == '"':
            value = json.loads(token)
            if re.search("[\ud800-\udfff]", value):
                raise Refused.at(path, "has half of a surrogate pair in a \\u escape; complete it", mark.line + 1)
            open_nodes[-1].value.append(ScalarNode(IMPLICIT, value, mark, style='"'))
        else:
            open_nodes[-1].value.append(ScalarNode(IMPLICIT, token, mark))
    root: Node = open_nodes[0].value[0]
    return root


def line_of(node: Node, *path: str | int) -> int:
    """The line of the value at `path`, or of as much of the path as exists."""
    line = node.start_mark.line
    for step in path:
        if isinstance(node, MappingNode) and (pairs := [pair for pair in node.value if pair[0].value == step]):
            key, node = pairs[0]
            line = key.start_mark.line
        elif isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
        else:
            break
    return int(line) + 1
