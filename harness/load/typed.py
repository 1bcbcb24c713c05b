"""Nodes as model structs. Every problem of a file is reported at once, each with its line."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import inspect as shapes
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from harness import extensions
from harness.load.plain import PlainReader, is_null, is_plain, typed
from harness.matching.json import NOT_JSON, decode
from harness.matching.operators import check_matchers
from harness.model.base import Invalid, parse_duration
from harness.model.errors import suggestion

shape_of: Callable[[Any], shapes.Type] = cache(shapes.type_info)
_NODES: dict[type, type] = {
    shapes.StructType: MappingNode,
    shapes.DictType: MappingNode,
    shapes.VarTupleType: SequenceNode,
}
_NOUNS: dict[type, str] = {
    shapes.StructType: "a mapping",
    shapes.DictType: "a mapping",
    shapes.VarTupleType: "a list",
    shapes.IntType: "a whole number",
    shapes.FloatType: "a number",
    shapes.BoolType: "true or false",
}
_COLLECTIONS: dict[type, str] = {MappingNode: "a mapping", SequenceNode: "a list"}
# Later E2Engine releases renamed these.
_OUR_SPELLING = {
    "status_code": ("status",),
    "body_json": ("body",),
    "e2engine_port": ("address",),
    "target": ("http_target", "grpc_target"),
}


class TypedReader(PlainReader):
    def read(self, node: Node, shape: shapes.Type, name: str = "the file", depth: int = 0) -> Any:
        """The value, or None after a complaint."""
        try:
            return self._read(node, shape, name, depth)
        except Invalid as fault:
            self.complain(node, str(fault), *fault.path)
            return None

    def _read(self, node: Node, shape: shapes.Type, name: str, depth: int) -> Any:
        if type(shape) is shapes.UnionType:
            if is_null(node) and shape.includes_none:
                return None
            shape = _member_for(node, shape)
        if isinstance(shape, shapes.Metadata):
            return self._annotated(node, shape, name, depth)
        if isinstance(shape, shapes.AnyType):
            return self.plain(node, depth)
        self.visit(node, depth)
        if type(node) is not _NODES.get(type(shape), ScalarNode) or is_null(node):
            found = _COLLECTIONS.get(type(node)) or repr(node.value or "empty")
            hint = "; put a value that starts with {{ in quotes" if _is_bare_template(node) else ""
            raise Invalid(f"{name} must be {_NOUNS.get(type(shape), 'text')}, not {found}{hint}")
        if isinstance(shape, shapes.StructType):
            return self._struct(node, shape, name, depth)
        if isinstance(shape, shapes.DictType):
            return {
                self.read(key, shape.key_type, f"a key of {name}"): self.read(
                    value, shape.value_type, f"'{k}'", depth + 1
                )
                for k, (key, value) in self.entries(node, depth).items()
            }
        if isinstance(shape, shapes.VarTupleType):
            if shape.min_length and not node.value:
                raise Invalid(f"{name} needs at least one entry")
            return tuple(self.read(item, shape.item_type, f"an entry of {name}", depth + 1) for item in node.value)
        return _scalar(self.text(node), shape, name, is_plain(node) or "{{" in node.value)

    def _annotated(self, node: Node, shape: shapes.Metadata, name: str, depth: int) -> Any:
        marks, inner = shape.extra or {}, shape.type
        if "duration" in marks and isinstance(node, ScalarNode):
            text = self.text(node)
            return 1.0 if _is_unfilled(text) else parse_duration(text)
        if (
            "json" in marks
            and isinstance(node, ScalarNode)
            and isinstance(typed(node.value), str) | (not is_plain(node))
        ):
            value = self.text(node, inside_json=True)
            try:
                meaning = decode(value)
            except NOT_JSON as error:
                if not _is_unfilled(value):
                    raise Invalid(f"{name} is not valid JSON ({error}); for other content, use 'text'") from None
                meaning = None
        else:
            meaning = value = self._read(node, inner, name, depth)
        if "matcher" in marks or "expected" in marks:
            check_matchers(meaning, required="matcher" in marks)
        pattern = getattr(inner, "pattern", None)
        if pattern and not _is_unfilled(value) and not re.search(pattern, value):
            raise Invalid(f"{name} must be {(shape.extra_json_schema or {})['description']}, not '{value}'")
        return value

    def _struct(self, node: Node, shape: shapes.StructType, name: str, depth: int) -> Any:
        before = len(self.problems)
        fields, required = _fields(shape)
        values: dict[str, Any] = {}
        entries = self.entries(node, depth)
        misspelt = set()
        for key, (key_node, value) in entries.items():
            if field := fields.get(key):
                if value.value == "" and _is_number(field.type):
                    self.complain(key_node, f"'{key}' is empty; give it a number, or remove it")
                elif field.required or not is_null(value) or _takes_null(field.type):
                    values[field.name] = self.read(value, field.type, f"'{key}'", depth + 1)
            elif hasattr(shape.cls, "role") and key in extensions.installed("protocols"):
                part = shape_of(extensions.find("protocols", key).shapes[shape.cls.role])
                values.setdefault("installed", {})[key] = self.read(value, part, f"'{key}'", depth + 1)
            elif key != "$schema" or depth:
                ours = " or ".join(f"'{word}'" for word in _OUR_SPELLING.get(key, ()) if word in fields)
                remedy = f"we spell it {ours}" if ours else suggestion(key, fields)
                misspelt.update(re.findall(r"'(\w+)'", remedy))
                self.complain(key_node, f"unknown key '{key}' in {name}; {remedy}")
        for key in required:
            if key not in entries and key not in misspelt:
                self.complain(node, f"{name} needs '{key}'")
        return shape.cls(**values) if len(self.problems) == before else None


_FIELDS: dict[int, tuple[dict[str, shapes.Field], list[str]]] = {}


def _fields(shape: shapes.StructType) -> tuple[dict[str, shapes.Field], list[str]]:
    # Shapes are unhashable, and `shape_of` keeps each alive.
    if id(shape) not in _FIELDS:
        fields = {field.encode_name: field for field in shape.fields if field.name != "installed"}
        _FIELDS[id(shape)] = fields, [key for key, field in fields.items() if field.required]
    return _FIELDS[id(shape)]


def _bare(shape: shapes.Type) -> shapes.Type:
    return shape.type if isinstance(shape, shapes.Metadata) else shape


def _takes_null(shape: shapes.Type) -> bool:
    return isinstance(_bare(shape), shapes.AnyType)


def _is_number(shape: shapes.Type) -> bool:
    first = shape.types[0] if isinstance(shape, shapes.UnionType) else shape
    return isinstance(_bare(first), shapes.IntType | shapes.FloatType)


def _member_for(node: Node, union: shapes.UnionType) -> shapes.Type:
    for member in union.types:
        if type(node) is _NODES.get(type(_bare(member)), ScalarNode) and type(member) is not shapes.NoneType:
            return member
    return union.types[0]


def _is_unfilled(text: str) -> bool:
    return "{{" in text


def _is_bare_template(node: Node) -> bool:
    return isinstance(node, MappingNode) and any(isinstance(key, MappingNode) for key, _ in node.value)


def _scalar(text: str, shape: shapes.Type, name: str, unquoted: bool) -> Any:
    if isinstance(shape, shapes.StrType):
        if shape.min_length and not text:
            raise Invalid(f"{name} must not be empty")
        return text
    value: Any = typed(text) if unquoted else text
    if isinstance(shape, shapes.LiteralType):
        if value not in shape.values:
            raise Invalid(f"{name} cannot be '{text}'; {suggestion(text, map(str, shape.values))}")
        return value
    if isinstance(shape, shapes.BoolType):
        if not isinstance(value, bool):
            raise Invalid(f"{name} must be true or false, not '{text}'")
        return value
    assert isinstance(shape, shapes.IntType | shapes.FloatType), shape
    if "{{ env." in text.replace("{{env.", "{{ env."):
        return shape.ge or 1  # Only being validated, without the variable: any legal value will do.
    if type(value) not in ((int,) if isinstance(shape, shapes.IntType) else (int, float)):
        quotes = "; remove the quotes" if isinstance(typed(text), int) and not unquoted else ""
        raise Invalid(f"{name} must be {_NOUNS[type(shape)]}, not '{text}'{quotes}")
    for bound, words, broken in (
        (shape.ge, "at least", shape.ge is not None and value < shape.ge),
        (shape.gt, "above", shape.gt is not None and value <= shape.gt),
        (shape.le, "at most", shape.le is not None and value > shape.le),
    ):
        if broken:
            raise Invalid(f"{name} must be {words} {bound}, not {text}")
    return value
