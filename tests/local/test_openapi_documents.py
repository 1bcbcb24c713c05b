"""Documents and messages, without a run."""

import json
from pathlib import Path

import pytest
from support import write

from harness.declarative.contract import Contract
from harness.load.documents import load_plain
from harness.model.errors import Refused
from harness.openapi.document import read_api
from harness.protocols.calls import Call
from harness.protocols.http.message import FORM, SeenRequest, SeenResponse

JSON = "application/json"
INT, TEXT = {"type": "integer"}, {"type": "string"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def having(required=(), **properties):
    return {"type": "object", "required": list(required), "properties": properties}


SCHEMAS = {
    "Int": INT,
    "Tree": having(n=INT, children={"type": "array", "items": ref("Tree")}),
    "User": having(id=INT | {"readOnly": True}, password=TEXT | {"writeOnly": True}),
    "Pet": {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {"propertyName": "kind", "mapping": {"dog": "Dog"}}},
    "Cat": {"allOf": [ref("Pet"), having(lives=INT)]},
    "Dog": {"allOf": [ref("Pet"), having(["bark"])]},
}
ACCOUNT = {"allOf": [ref("User"), {"required": ["id", "password"]}]}


def read(name="api.json"):
    return read_api(Path(name).absolute(), load_plain, Path.cwd())


def contract(paths, version="3.0.3", **more):
    write(".", {"api.json": {"openapi": version, "paths": paths, "components": {"schemas": SCHEMAS}, **more}})
    return Contract("api", read())


def content(schema, kind=JSON):
    return {"content": {kind: {"schema": schema}}}


def filled(seen, body):
    seen.body += body.encode()
    return seen


def raw(headers):
    return [(name.encode(), value.encode()) for name, value in headers.items()]


def answer(made, body="", status=200, headers=None, path="/a"):
    seen = filled(SeenResponse(status, raw({"Content-Type": JSON} if headers is None else headers)), body)
    return "\n".join(one.message for one in made.of_response("GET", path, "", seen))


def ask(made, target="/a", body="", headers=None, method="POST"):
    call = Call("api", "http", filled(SeenRequest(method, target, raw(headers or {})), body), 0)
    return "\n".join(one.message for one in made.of_call(call, "", is_mocked=True))


@pytest.mark.parametrize(
    ("version", "schema", "right", "wrong", "said"),
    [
        ("3.0.3", ref("Tree"), {"children": [{"n": 1}]}, {"children": [{"n": "1"}]}, 'body.children[0].n: expected integer, got "1"'),
        ("3.0.3", having(["a"]), {"a": 1}, {}, "body.a: expected a value, since it is required, got nothing"),
        ("3.0.3", having(a=INT) | {"additionalProperties": False}, {"a": 1}, {"b": 1}, "body.b: expected nothing"),
        ("3.0.3", INT | {"nullable": True}, None, "a", "expected integer"),
        ("3.0.3", {"allOf": [ref("Int")], "nullable": True}, None, "a", "expected integer"),
        ("3.1.0", INT | {"nullable": True}, 1, None, "expected integer, got null"),
        ("3.1.0", {"anyOf": [INT, {"type": "null"}]}, None, "a", "expected integer or null"),
        ("3.1.0", {"anyOf": [having(a=INT), {"type": "null"}]}, {"a": 1}, {"a": "b"}, "body.a: expected integer, got"),
        ("3.0.3", {"minimum": 1, "exclusiveMinimum": True}, 2, 1, "expected more than 1"),
        ("3.1.0", {"exclusiveMinimum": 1}, 2, 1, "expected more than 1"),
        ("3.0.3", ref("Int") | {"maximum": 1}, 2, "a", "expected integer"),
        ("3.1.0", ref("Int") | {"maximum": 1}, 1, 2, "expected at most 1"),
        ("3.1.0", {"multipleOf": 0.01}, 19.99, 19.995, "a multiple of 0.01"),
        ("3.1.0", {"format": "date-time"}, "2024-02-29T10:00:00Z", "2023-02-29T10:00:00Z", 'the format "date-time"'),
        ("3.1.0", {"oneOf": [INT, {"minimum": 5}]}, 1, 6, "only one branch"),
        ("3.1.0", ref("Tree") | {"unevaluatedProperties": False}, {"n": 1}, {"m": 1}, "unevaluatedProperties"),
        ("3.0.3", ACCOUNT, {"id": 1}, {"id": 1, "password": "a"}, "body.password: expected nothing, since it is writeOnly, got a value"),
        ("3.0.3", ACCOUNT, {"id": 1}, {}, "body.id: expected a value"),
        ("3.0.3", ref("Pet"), {"kind": "dog", "bark": 1}, {"kind": "dog"}, "body.bark: expected a value"),
        ("3.0.3", ref("Pet"), {"kind": "Cat", "bark": 1}, {"kind": "Cat", "lives": "9"}, "body.lives: expected integer"),
    ],
)  # fmt: skip
def test_schemas(version, schema, right, wrong, said):
    made = contract({"/a": {"get": {"responses": {"200": content(schema)}}}}, version)
    assert answer(made, json.dumps(right)) == ""
    assert said in answer(made, json.dumps(wrong))


def test_statuses_media_types_and_headers():
    counted = {"headers": {"X-Count": {"required": True, "schema": INT}}}
    responses = {"200": content(INT), "201": counted, "2XX": content(TEXT | {"maxLength": 1}, "text/*"), "503": counted}
    made = contract({"/a": {"get": {"responses": responses}}, "/b": {"get": {"responses": {"default": content(INT)}}}})
    assert answer(made, "1", headers={"Content-Type": "Application/JSON; charset=utf-8"}) == ""
    assert 'content-type: expected application/json, got "text/html"' in answer(
        made, "1", headers={"Content-Type": "text/html"}
    )
    assert "expected JSON" in answer(made, "{")
    assert "expected application/json, got nothing" in answer(made, headers={})
    assert answer(made, "a", 202, {"Content-Type": "text/plain"}) == ""
    assert "at most 1" in answer(made, "ab", 202, {"Content-Type": "text/plain"})
    assert answer(made, "", 201, {"x-count": "3"}) == ""
    assert "headers.x-count: expected integer" in answer(made, "", 201, {"x-count": "a"})
    assert "headers.x-count: expected a value" in answer(made, "", 503)
    assert "status: expected 200 or 201 or 2XX or 503, got 404" in answer(made, "", 404)
    assert answer(made, "1", 404, path="/b") == ""
    assert "expected integer" in answer(made, "{}", 404, path="/b")
    assert answer(made, "", 429) == answer(made, "", 500, path="/b") == answer(made, path="/c") == ""
    assert made.notes() == [
        "api: api.json does not describe GET /c",
        "api: api.json was not applied to the unlisted status 429 of GET /a, the unlisted status 500 of GET /b",
    ]


def test_base_paths_and_concrete_paths_first():
    paths = {path: {"get": {"responses": {"200": content(one)}}} for path, one in (("/u/{id}", INT), ("/u/me", TEXT))}
    servers = [{"url": "https://shop.example/{v}/", "variables": {"v": {"default": "v1", "enum": ["v1", "v2"]}}}]
    made = contract(paths, servers=servers)
    assert answer(made, "null", path="/u/me") == "" and not made.was_used
    assert answer(made, '"a"', path="/v1/u/me") == answer(made, "1", path="/v2/u/7") == ""
    assert "to GET /u/me " in answer(made, "1", path="/v1/u/me")
    assert "to GET /u/{id} " in answer(made, '"a"', path="/v2/u/7")


INTS = {"type": "array", "items": INT}


@pytest.mark.parametrize(
    ("parameter", "right", "wrong", "said"),
    [
        ({"in": "query", "schema": INT, "required": True}, "/a/1?p=1", "/a/1", "query.p: expected a value"),
        ({"in": "query", "schema": INT | {"maximum": 5}}, "/a/1", "/a/1?p=6", "query.p: expected at most 5, got 6"),
        ({"in": "query", "schema": {"type": "boolean"}}, "/a/1?p=true", "/a/1?p=yes", "expected boolean"),
        ({"in": "query", "schema": INTS}, "/a/1?p=1", "/a/1?p=1&p=b", "query.p[1]: expected integer"),
        ({"in": "query", "schema": INTS, "explode": False}, "/a/1?p=1,2", "/a/1?p=1,b", "query.p[1]"),
        ({"in": "query", "schema": having(n=INT), "style": "deepObject"}, "/a/1?p[n]=1", "/a/1?p[n]=b", "query.p.n"),
        ({"in": "query", **content(having(["n"]))}, '/a/1?p={"n":1}', "/a/1?p={}", "query.p.n"),
        ({"in": "path", "schema": INT}, "/a/1", "/a/b", 'path.p: expected integer, got "b"'),
    ],
)
def test_parameters(parameter, right, wrong, said):
    made = contract({"/a/{p}": {"parameters": [{"name": "p"} | parameter], "post": {}}})
    assert ask(made, right) == ""
    assert said in ask(made, wrong)


def test_the_method_headers_cookies_and_bodies_of_a_call():
    form = having(["n"], n=INT, zip=TEXT, card=having(month=INT), tags=INTS)
    kinds = {JSON: {"schema": ACCOUNT}, FORM: {"schema": form}, "multipart/form-data": {"schema": form}}
    wanted = [{"name": "X-Key", "in": "header", "required": True}, {"name": "c", "in": "cookie", "schema": INT}]
    made = contract(
        {"/a": {"post": {"requestBody": {"required": True, "content": kinds}}, "put": {"parameters": wanted}}}
    )
    assert 'method: expected POST or PUT, got "DELETE"' in ask(made, method="DELETE")
    assert ask(made, method="PUT", headers={"x-key": "a", "Cookie": "b=x; c=1"}) == ""
    assert "headers.x-key: expected a value" in ask(made, method="PUT")
    assert "cookies.c: expected integer, got another" in ask(made, method="PUT", headers={"Cookie": "c=x"})
    assert "body: expected application/json or" in ask(made)
    assert ask(made, body='{"password": "a"}', headers={"Content-Type": JSON}) == ""
    assert "it is readOnly" in ask(made, body='{"password": "a", "id": 1}', headers={"Content-Type": JSON})
    assert ask(made, body="n=1&zip=123&card[month]=7&tags[0]=1", headers={"Content-Type": FORM}) == ""
    assert "form.card.month: expected integer" in ask(made, body="n=1&card[month]=x", headers={"Content-Type": FORM})
    part = '--b\r\nContent-Disposition: form-data; name="n"\r\n\r\n%s\r\n--b--\r\n'
    multipart = {"Content-Type": "multipart/form-data; boundary=b"}
    assert ask(made, body=part % 1, headers=multipart) == ""
    assert "form.n: expected integer" in ask(made, body=part % "x", headers=multipart)


DOCUMENT = """openapi: 3.1.0
paths:
  /a:
    get:
      responses:
        200:
          content:
            application/json:
              schema: %s
"""


def test_references_between_files_and_a_pattern_that_python_lacks():
    shared = "List: {items: {$ref: '#/a~1b'}}\na/b: {$ref: ../n.yaml}\n"
    leaf = "# A number.\n{type: integer, pattern: '\\p{L}'}"
    write(".", {"api.yaml": DOCUMENT % "{$ref: 'more/shared.yaml#/List'}", "more/shared.yaml": shared, "n.yaml": leaf})
    made = Contract("api", read("api.yaml"))
    assert answer(made, "[1]") == ""
    assert answer(made, "[true]") == "api's response 200 to GET /a breaks n.yaml:1: body[0]: expected integer, got true"
    assert "the pattern at n.yaml:2" in made.notes()[0]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ("swagger: '2.0'", ":1: is Swagger 2.0; convert it"),
        ("info: {}\nopenapi: 4.0.0", ":2: is not OpenAPI 3.0 or 3.1"),
        ("- a", ":1: 'api.yaml' must be a mapping"),
        ("openapi: 3.0.0\npaths: {}", ":2: describes no operation"),
        (
            DOCUMENT % "{$ref: 'https://schemas.invalid/a.json'}",
            ":9: 'https://schemas.invalid/a.json' is never fetched",
        ),
        (DOCUMENT % "{$ref: b.yaml}", ":9: 'b.yaml' leads to no file"),
        (DOCUMENT % "{$ref: '#/path'}", "did you mean 'paths'?"),
        (DOCUMENT % "{$ref: '#/x-a'}" + "x-a: {$ref: '#/x-a'}", ":10: '#/x-a' leads back to itself"),
        (DOCUMENT % "{type: int}", ":9: 'int' is not the name of a type"),
        (DOCUMENT % "{required: true}", ":9: in a schema, 'required' is a list"),
        (DOCUMENT % "{minimum: a}", ":9: 'minimum' must be a number"),
        (DOCUMENT % "{pattern: '('}", ":9: '(' is not a regular expression"),
        (DOCUMENT % "{items: [{}]}", ":9: 'items' must be a schema"),
        (DOCUMENT.replace("content", "contents") % "{}", ":7: unknown key 'contents'; did you mean 'content'?"),
        (DOCUMENT.replace("200", "ok") % "{}", ":6: 'ok' is not a status"),
    ],
)
def test_a_bad_document_is_refused(document, said):
    write(".", {"api.yaml": document})
    with pytest.raises(Refused) as refusal:
        read("api.yaml")
    assert said in str(refusal.value)
