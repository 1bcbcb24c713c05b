"""The sandbox and its filters."""

import hmac
import os
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateError, Undefined, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from harness.matching.json import as_text, encode
from harness.model.base import Invalid
from harness.templates.language import Inserted, Uses, Values

# No text holds these. Comments are off, since ${#x} occurs in shell commands.
_GAP, _NO_COMMENT = os.urandom(8).hex(), os.urandom(8).hex()
_LARGEST_VALUE, _HIGHEST_POWER = 64 << 20, 10_000
_REWRITES_OUTPUT = (nodes.FilterBlock, nodes.AssignBlock, nodes.Macro, nodes.CallBlock)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**"))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, Sized) else side if type(side) is int else 0 for side in (left, right)]
        repeats = isinstance(left, Sized) or isinstance(right, Sized)
        if (repeats and sizes[0] * sizes[1] > _LARGEST_VALUE) or (operator == "**" and abs(sizes[1]) > _HIGHEST_POWER):
            raise ValueError(f"it would be larger than the limit of {_LARGEST_VALUE >> 20} MiB")
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the data's own key, where it has one."""
        return obj[attribute] if isinstance(obj, Mapping) and attribute in obj else super().getattr(obj, attribute)


def _defined(value: Any) -> Any:
    """An undefined name raises as it becomes text, also inside a list. Jinja's own kinds of value become data."""
    if isinstance(value, str | Undefined):
        return "".join(str(value)) if type(value) is not str else value
    if isinstance(value, Mapping):
        return {key: _defined(item) for key, item in value.items()}
    if callable(value):
        raise TypeError("it gives a function; call it with ()")
    return list(map(_defined, value)) if isinstance(value, Iterable) else value


def _sql(value: Any) -> str:
    if value is None or isinstance(value, int | float | Decimal):
        return as_text(value).upper()
    return "'" + as_text(_defined(value)).replace("'", "''") + "'"


def _hmac(value: Any, key: Any, digest: str = "sha256") -> str:
    return hmac.new(as_text(_defined(key)).encode(), as_text(_defined(value)).encode(), digest).hexdigest()


def _keep(value: Any, kept: list[Any], as_written: bool, last_filter: str) -> str:
    kept.append(Inserted(_defined(value), as_written, last_filter))
    return _GAP


_SANDBOX = _Sandbox(
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    comment_start_string=_NO_COMMENT,
    comment_end_string=_NO_COMMENT[::-1],
)
_SANDBOX.policies["json.dumps_function"] = lambda value, **_: encode(_defined(value)).decode()
_SANDBOX.filters |= {
    "b64encode": lambda value: b64encode(as_text(_defined(value)).encode()).decode(),
    "hmac": _hmac,
    "sql": _sql,
    "_keep": _keep,
}


def _variable_in(node: nodes.Node | None) -> str | None:
    if isinstance(node, nodes.Getattr | nodes.Getitem) and node.node == nodes.Name("env", "load"):
        name = node.attr if isinstance(node, nodes.Getattr) else getattr(node.arg, "value", None)
        return name if isinstance(name, str) and name != "get" else None
    return None


def _output(tree: nodes.Template) -> list[nodes.Expr]:
    return tree.body[0].nodes if len(tree.body) == 1 and isinstance(tree.body[0], nodes.Output) else []


def uses(source: str) -> Uses:
    try:
        tree = _SANDBOX.parse(source)
        names = meta.find_undeclared_variables(tree)
    except (TemplateError, RecursionError) as error:
        remedy = "to keep braces as text, put them inside {% raw %} and {% endraw %}"
        raise Invalid(f"'{source[:200]}' is not a template: {error}; {remedy}") from None
    required = set(filter(None, map(_variable_in, tree.find_all((nodes.Getattr, nodes.Getitem)))))
    getter = nodes.Getattr(nodes.Name("env", "load"), "get", "load")
    asked = (call.args[0] for call in tree.find_all(nodes.Call) if call.node == getter and call.args)
    variables = frozenset({*required, *(str(name.value) for name in asked if isinstance(name, nodes.Const))})
    guards = tree.find_all((nodes.Filter, nodes.Test))
    optional = {_variable_in(guard.node) for guard in guards if guard.name in ("default", "d", "defined", "undefined")}
    output = _output(tree)
    alone = len(output) == 1 and not isinstance(output[0], nodes.TemplateData)
    return Uses(frozenset(names - {"env", *_SANDBOX.globals}), variables, frozenset(required - optional), alone)


class _Keeping(NodeTransformer):
    """Each expression leaves a gap in the text, and its value in `_kept`."""

    def __init__(self, source: str) -> None:
        self._only_env = not uses(source).names

    def visit_Output(self, output: nodes.Output) -> nodes.Output:
        return nodes.Output(
            [part if isinstance(part, nodes.TemplateData) else self._kept(part) for part in output.nodes]
        )

    def _kept(self, part: nodes.Expr) -> nodes.Expr:
        names = {name.name for name in nodes.Output([part]).find_all(nodes.Name)}
        as_written = nodes.Const(self._only_env or names <= {"env"})
        last_filter = nodes.Const(part.name if isinstance(part, nodes.Filter) else "")
        return nodes.Filter(part, "_keep", [nodes.Name("_kept", "load"), as_written, last_filter], [], None, None)


@cache
def _compiled(source: str, *, keeping: bool, columns: tuple[str, ...] | None = None) -> Template:
    """With `columns`, it is rendered for each of `_rows` in one call."""
    tree = _SANDBOX.parse(source)
    if keeping and any(tree.find_all(_REWRITES_OUTPUT)):
        raise TypeError("what a macro or a filter block gives could not be escaped; use an expression")
    body = (_Keeping(source).visit(tree) if keeping else tree).body
    if columns is not None:
        row = nodes.Tuple([nodes.Name(name, "store") for name in (*columns, "_")], "store")
        each = [*body, nodes.Output([nodes.TemplateData(_GAP)])]
        body = [nodes.For(row, nodes.Name("_rows", "load"), each, [], None, False)]
    whole = nodes.Template(body).set_lineno(1).set_environment(_SANDBOX)
    return _SANDBOX.from_string(nodes.Template(list(whole.iter_child_nodes()), lineno=1))


@contextmanager
def _explaining(source: str) -> Iterator[None]:
    try:
        yield
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError, RecursionError, MemoryError) as error:
        raise Invalid(f"the template '{source[:200]}' failed: {error}") from None


def pieces(source: str, values: Values) -> Iterator[str | Inserted]:
    kept: list[Inserted] = []
    with _explaining(source):
        texts = _compiled(source, keeping=True).render(values, _kept=kept).split(_GAP)
    for index, text in enumerate(texts):
        yield from filter(None, [text, *kept[index : index + 1]])


def for_each(
    source: str, columns: Mapping[str, Sequence[Any]], count: int, shared: Values, *, typed: bool
) -> list[Any]:
    kept: list[Inserted] = []
    rows = zip(*columns.values(), range(count), strict=True)
    with _explaining(source):
        text = _compiled(source, keeping=typed, columns=tuple(columns)).render(shared, _rows=rows, _kept=kept)
    return [inserted.value for inserted in kept] if typed else text.split(_GAP)[:-1]
