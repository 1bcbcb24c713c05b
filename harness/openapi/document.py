"""Reads an OpenAPI 3.0 or 3.1 document, and refuses one that could not be applied."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from urllib.parse import unquote

from harness.model.errors import Problems, suggestion
from harness.openapi.dialects import Barred, Translator
from harness.openapi.model import SEPARATORS, Api, Media, Operation, Parameter, Shape, media_type
from harness.openapi.source import Part, Read, Source

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_PROSE = ("summary", "description")
_PATH_KEYS = (*_METHODS, *_PROSE, "$ref", "servers", "parameters")
_OPERATION_KEYS = (
    *("tags", "externalDocs", "operationId", "parameters", "requestBody", "responses", "callbacks", "deprecated"),
    *("security", "servers", *_PROSE),
)
_PARAMETER_KEYS = (
    *("name", "in", "required", "deprecated", "allowEmptyValue", "style", "explode", "allowReserved", "schema"),
    *("example", "examples", "content", *_PROSE),
)
_HOLDERS = {"path": "path", "query": "query", "header": "headers", "cookie": "cookies"}
# OpenAPI says that a parameter of one of these names is ignored.
_OWN_HEADERS = ("accept", "content-type", "authorization")
_VARIABLE = re.compile(r"\{([^{}/]+)\}")


def read_api(file: Path, read: Read, root: Path) -> Api:
    source = Source(read, root)
    top = source.top(file)
    version = top["openapi"]
    if not re.fullmatch(r"3(\.[01](\..*)?)?", str(version.value)):
        if "swagger" in top.mapping:
            raise top["swagger"].refusal("is Swagger 2.0; convert it to OpenAPI 3.0 or 3.1")
        raise version.refusal("is not OpenAPI 3.0 or 3.1; it needs a key such as `openapi: 3.1.0`")
    problems = Problems()
    translator = Translator(source, top, problems, is_3_0=not str(version.value).startswith("3.1"))
    operations = sorted(_Reader(source, translator, problems).operations(top), key=_vagueness)
    problems.refuse_if_any()
    if not operations:
        raise top["paths"].refusal("describes no operation, so it would check nothing; add one under 'paths'")
    return Api(source.name(file), tuple(operations), translator.schemas, tuple(translator.remarks))


def _vagueness(operation: Operation) -> list[int]:
    """A concrete segment comes before one such as {id}.json, and that before {id}."""
    segments = (max(operation.bases, key=len) + operation.path).split("/")
    return [bool(_VARIABLE.search(segment)) + bool(_VARIABLE.fullmatch(segment)) for segment in segments]


def _bases(servers: Part) -> Iterator[str]:
    for server in servers.items():
        parts = _VARIABLE.split(server["url"].text)
        choices = [[part] if at % 2 == 0 else _values(server, part) for at, part in enumerate(parts)]
        for url in map("".join, product(*choices)):
            path = unquote(re.sub(r"^([^/]*:)?//[^/]*|^\.(?=/|$)", "", url)).strip("/")
            yield f"/{path}" if path else ""


def _values(server: Part, name: str) -> list[str]:
    variable = server["variables"][name]
    if variable["default"].value is None:
        raise variable.refusal(f"the server's variable '{name}' has no default; give it one under 'variables'")
    return [str(one.value) for one in (variable["default"], *variable["enum"].items())]


def _explodes(part: Part, style: str) -> bool:
    return style == "form" if part["explode"].value is None else part["explode"].flag


class _Reader:
    def __init__(self, source: Source, translator: Translator, problems: Problems) -> None:
        self._source = source
        self._translator = translator
        self._problems = problems

    def _known(self, part: Part, *keys: str) -> Part:
        """A misspelled key would switch a check off."""
        part = self._source.followed(part)
        for key in (key for key in part.mapping if key not in keys and not key.startswith("x-")):
            self._problems += part[key].refusal(f"unknown key '{key}'; {suggestion(key, keys)}").problems
        return part

    def operations(self, top: Part) -> Iterator[Operation]:
        for path, written in (entry for entry in top["paths"].entries() if not entry[0].startswith("x-")):
            with self._problems.gathering():
                if not path.startswith("/"):
                    raise written.refusal(f"'{path}' is not a path; start it with /")
                item = self._known(written, *_PATH_KEYS)
                for method in (key for key in item.mapping if key in _METHODS):
                    with self._problems.gathering():
                        yield self._operation(method, path, item, top)

    def _operation(self, method: str, path: str, item: Part, top: Part) -> Operation:
        part = self._known(item[method], *_OPERATION_KEYS)
        servers = next((one["servers"] for one in (part, item) if one["servers"].value), top["servers"])
        bases = tuple(dict.fromkeys(_bases(servers))) or ("",)
        pieces = _VARIABLE.split(path)
        tail = "([^/]+)".join(re.escape(unquote(piece)) for piece in pieces[::2])
        route = re.compile(f"(?:{'|'.join(map(re.escape, bases))}){tail}")
        listed = [self._parameter(one, "readOnly") for holder in (item, part) for one in holder["parameters"].items()]
        # An operation's own replaces that of its path.
        parameters = {(one.holder, one.name): one for one in listed if one}
        body = self._known(part["requestBody"], "content", "required", *_PROSE)
        content = self._content(body, "readOnly")
        request = Shape(tuple(parameters.values()), content, body["required"].flag, self._source.at(body))
        responses = dict(self._responses(part["responses"]))
        at = self._source.at(part["responses"])
        return Operation(method.upper(), path, bases, route, tuple(pieces[1::2]), request, responses, at)

    def _responses(self, part: Part) -> Iterator[tuple[str, Shape]]:
        for status, written in (entry for entry in part.entries() if not entry[0].startswith("x-")):
            if not re.fullmatch(r"[1-5](\d\d|XX|xx)|default", status):
                raise written.refusal(f"'{status}' is not a status; write it like 200, 4XX or default")
            response = self._known(written, "headers", "content", "links", *_PROSE)
            headers = (self._parameter(one, "writeOnly", name) for name, one in response["headers"].entries())
            content = self._content(response, "writeOnly")
            shape = Shape(tuple(filter(None, headers)), content, bool(content), self._source.at(response))
            yield status.replace("xx", "XX"), shape

    def _content(self, holder: Part, barred: Barred) -> dict[str, Media]:
        content = {}
        for name, written in holder["content"].entries():
            if "/" not in name:
                raise written.refusal(f"'{name}' is not a media type; put it under one, such as application/json")
            media = self._known(written, "schema", "example", "examples", "encoding")
            styles = ((field, one, one["style"].text or "form") for field, one in media["encoding"].entries())
            separators = {
                field: SEPARATORS.get(style, ",") for field, one, style in styles if not _explodes(one, style)
            }
            content[media_type(name)] = Media(self._translator.schema(media["schema"], barred), separators)
        return content

    def _parameter(self, written: Part, barred: Barred, header: str = "") -> Parameter | None:
        part = self._known(written, *_PARAMETER_KEYS)
        name, place = header or str(part["name"].value or ""), "header" if header else part["in"].text
        if not name or place not in _HOLDERS:
            raise part.refusal(f"a parameter needs 'name', and 'in' with one of {', '.join(_HOLDERS)}")
        if place == "header" and name.lower() in (("content-type",) if header else _OWN_HEADERS):
            return None
        style = part["style"].text or ("form" if place in ("query", "cookie") else "simple")
        kind, media = next(iter(self._content(part, barred).items()), ("", None))
        return Parameter(
            name=name.lower() if place == "header" else name,
            holder=_HOLDERS[place],
            required=part["required"].flag and place != "path",
            style=style,
            explode=_explodes(part, style),
            is_json=kind.endswith("json"),
            schema=media.schema if media else self._translator.schema(part["schema"], barred),
            at=self._source.at(part),
        )
