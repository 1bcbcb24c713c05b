"""Nodes as model structs. Every problem of a file is reported at once, each with its line."""

import re
from collections.abc import Callable, Collection
from contextlib import nullcontext
from decimal import Decimal
from functools import cache, partial
from typing import Any

from msgspec import inspect as shapes
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from harness import extensions
from harness.load.files import existing_file, expected_part
from harness.load.plain import PlainReader, is_null, is_plain, literal_in, typed
from harness.matching.json import NOT_JSON, decode
from harness.matching.operators import as_literal, check_matchers
from harness.matching.paths import compiled, is_query
from harness.matching.patterns import check_regex
from harness.model.base import Invalid, parse_duration
from harness.model.errors import suggestion
from harness.model.resources import ExpectedCall
from harness.model.scenario import Sink
from harness.model.template import is_template
from harness.templates.places import Place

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
# Empty, any other key still says what is expected.
_ADD_CHECKS = ("headers", "query", "metadata", "trailers", "form", "multipart", "body_contains", "message_contains")
_FILL_IT = "say what is expected, or remove it"
_REMEDIES = {
    "calls": "list the calls, or say `no_other_calls: true` to forbid any",
    "body": "write null if that is meant",
}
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
        if (literal := literal_in(node)) and self.fills_in and not isinstance(_bare(shape), shapes.AnyType):
            with self.marked("verbatim"):
                value = self._read(literal, shape, name, depth + 1)
            return as_literal(value) if "expected" in self.marks else value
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
        if self.has_syntax(node):
            place: Place = "regex" if name == "'$regex'" else "text"
            value = self.filled(
                node, "text" if isinstance(shape, shapes.StrType) else partial(_scalar, shape, name), place
            )
            return _scalar(shape, name, value) if type(value) is str and isinstance(shape, shapes.StrType) else value
        return _scalar(shape, name, node.value, unquoted=is_plain(node))

    def _annotated(self, node: Node, shape: shapes.Metadata, name: str, depth: int) -> Any:
        marks, inner = shape.extra or {}, shape.type
        if "duration" in marks and isinstance(node, ScalarNode):
            return self.filled(node, parse_duration) if self.has_syntax(node) else parse_duration(node.value)
        if "file" in marks and isinstance(node, ScalarNode) and not is_null(node):
            beside = partial(existing_file, self.file.parent)
            return self.filled(node, beside) if self.has_syntax(node) else beside(node.value)
        if "parts" in marks and isinstance(node, MappingNode):
            with self.marked("expected"):
                parts = {key: expected_part(self.file.parent, part) for key, part in self.plain(node, depth).items()}
            check_matchers(parts, required=False, negated="negated" in self.marks)
            return parts
        with self.marked(*marks, *["expected"] * ("matcher" in marks)) if marks else nullcontext():
            if "json" in marks and _is_text(literal_in(node) or node):
                value, meaning = self._json_text(node, name)
            else:
                meaning = value = self._read(node, inner, name, depth)
        if ("matcher" in marks or "expected" in marks) and "verbatim" not in self.marks:
            check_matchers(meaning, required="matcher" in marks, negated="negated" in self.marks)
        pattern = getattr(inner, "pattern", None)
        if pattern and not is_template(value) and not re.search(pattern, value):
            raise Invalid(f"{name} must be {(shape.extra_json_schema or {})['description']}, not '{value}'")
        if "path" in marks and not is_template(value) and is_query(value):
            compiled(value)
        if "pattern" in marks and not is_template(value):
            check_regex(value)
        return value

    def _json_text(self, node: Node, name: str) -> tuple[str, Any]:
        """The text, and what it means."""
        text = literal.value if (literal := literal_in(node)) else self.filled(node, "text", "json")
        try:
            return text, None if is_template(text) else decode(text)
        except NOT_JSON as error:
            raise Invalid(f"{name} is not valid JSON ({error}); for other content, use 'text'") from None

    def _entry_of_table(self, keys: Collection[str], table: str, name: str) -> type:
        """The struct of a step, target or fault, which its one key of that table names."""
        chosen = [key for key in keys if key in extensions.BUILT_IN[table]]
        chosen = chosen or [key for key in keys if key in extensions.installed(table)]
        if len(chosen) > 1:
            raise Invalid(f"'{chosen[0]}' and '{chosen[1]}' exclude each other; keep one", chosen[1])
        if not chosen:
            known = extensions.BUILT_IN[table] | extensions.installed(table)
            raise Invalid(f"{name} needs one of the {table}; {suggestion(next(iter(keys), ''), known)}")
        found: type = extensions.find(table, chosen[0])
        return found

    def _own_shape(self, shape: shapes.StructType, entries: dict[str, tuple[Node, Node]], name: str) -> Any:
        if table := vars(shape.cls).get("table"):
            return shape_of(self._entry_of_table(entries, table, name))
        if (
            shape.cls is Sink
            and "protocol" in entries
            and isinstance(protocol := self.plain(entries["protocol"][1]), str)
        ):
            # Importing a listener is slow, and a built-in one needs none of its options.
            is_bare = protocol in extensions.BUILT_IN["sinks"] and entries.keys() <= set(Sink.__struct_fields__)
            if not is_bare and not extensions.unknown("sinks", protocol):
                return shape_of(getattr(extensions.find("sinks", protocol), "options", Sink))
        return shape

    def _struct(self, node: Node, shape: shapes.StructType, name: str, depth: int) -> Any:
        before = len(self.problems)
        values: dict[str, Any] = {}
        entries = self.entries(node, depth)
        shape = self._own_shape(shape, entries, name)
        fields, required = _fields(shape)
        misspelt = set()
        # A count from a template may be 0.
        is_negated = (
            shape.cls is ExpectedCall
            and "count" in entries
            and not re.fullmatch("[1-9][0-9]*", str(entries["count"][1].value))
        )
        for key, (key_node, value) in entries.items():
            if field := fields.get(key):
                if value.value == "" and _is_number(field.type):
                    self.complain(key_node, f"'{key}' is empty; give it a number, or remove it")
                elif "check" in self.marks and _checks_nothing(key, value, field, entries):
                    self.complain(key_node, f"'{key}' is empty, so it checks nothing; {_REMEDIES.get(key, _FILL_IT)}")
                elif field.required or not is_null(value) or _takes_null(field.type):
                    with self.marked("negated") if is_negated else nullcontext():
                        values[field.name] = read = self.read(value, field.type, f"'{key}'", depth + 1)
                    if is_template(read) and not read.names and isinstance(field.default, float | int):
                        self._leave_unknown(values, field.name)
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

    def _leave_unknown(self, values: dict[str, Any], field: str) -> None:
        """Settings that are only listed or validated keep their default for a variable that is not known."""
        if self.variables and not self.variables.complete and not self.variables.in_steps:
            del values[field]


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


def _checks_nothing(key: str, node: Node, field: shapes.Field, siblings: Collection[str]) -> bool:
    if is_null(node):
        return not field.required and (node.value == "" or key == "body_contains" or not _takes_null(field.type))
    if key == "calls":
        return not node.value and "no_other_calls" not in siblings
    is_empty = node.value == [] and type(node) is MappingNode
    return key in _ADD_CHECKS and (is_empty or (type(node) is ScalarNode and node.value.replace(" ", "") == "{}"))


def _is_text(node: Node) -> bool:
    return isinstance(node, ScalarNode) and (not is_plain(node) or isinstance(typed(node.value), str))


def _is_bare_template(node: Node) -> bool:
    return isinstance(node, MappingNode) and any(isinstance(key, MappingNode) for key, _ in node.value)


def _scalar(shape: shapes.Type, name: str, text: str, *, unquoted: bool = True) -> Any:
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
    value = float(value) if isinstance(value, Decimal) else value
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
