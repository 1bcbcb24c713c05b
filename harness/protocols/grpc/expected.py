"""An expected message in the form that `plain` gives with `as_characters`, with its matchers left in place."""

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from harness.matching.json import as_text, brief
from harness.matching.operators import holds_matcher, is_matcher
from harness.model.errors import RunError, suggestion
from harness.model.template import is_template, templates_in
from harness.protocols.grpc.messages import (
    ANY,
    WRAPPERS,
    as_base64,
    as_characters,
    build,
    has_own_json,
    is_map,
    is_repeated,
    packed_type,
    plain,
    single,
)

_ABSENT = {"$absent": True}


def expected_form(descriptor: Any, written: Any, *, subset: bool) -> Any:
    """Raises RunError for what does not fit the proto. A template stays, so that a file can be checked with them."""
    if is_template(written):
        return written
    if descriptor.full_name in WRAPPERS and (is_matcher(written) or not isinstance(written, dict)):
        return _expected_single(descriptor.fields_by_name["value"], written, subset)
    if is_matcher(written):
        return _within_matcher(written, lambda inner: expected_form(descriptor, inner, subset=subset))
    if descriptor.full_name == ANY and (form := _expected_packed(descriptor, written, subset)):
        return form
    if has_own_json(descriptor) and (holds_matcher(written) or templates_in(written)):
        return written
    if has_own_json(descriptor) or not isinstance(written, dict):
        return plain(build(descriptor, written), as_characters)
    return _expected_fields(descriptor, written, subset)


def _expected_fields(descriptor: Any, written: dict[str, Any], subset: bool) -> dict[str, Any]:
    defaults = plain(GetMessageClass(descriptor)())
    form = {} if subset else dict(defaults)
    by_name = {name: field for field in descriptor.fields for name in (field.json_name, field.name)}
    for name, value in written.items():
        if is_template(name):
            continue
        if name not in by_name:
            raise RunError(
                f"{descriptor.full_name} has no field '{name}'; {suggestion(name, descriptor.fields_by_name)}"
            )
        field, value = by_name[name], _ABSENT if value is None else value
        if field.name in defaults:
            value = _always_there(field, value, {"$length": 0} if is_repeated(field) else defaults[field.name])
        form[field.name] = _expected_field(field, value, subset)
    return form


def _always_there(field: Any, value: Any, unset: Any) -> Any:
    """For a field without presence, which has its default when it was not set."""
    if value == {"$any": True}:
        raise RunError(
            f"{{$any: true}} cannot tell whether {field.full_name} was set, since it then has its default; write "
            f"{{$not: {brief(unset)}}} to demand another value, or leave the field out of message_contains"
        )
    if value == _ABSENT:
        return unset
    return _within_matcher(value, lambda inner: _always_there(field, inner, unset)) if is_matcher(value) else value


def _expected_packed(holder: Any, written: Any, subset: bool) -> dict[str, Any] | None:
    url = written.get("@type") if isinstance(written, dict) else None
    if not isinstance(url, str) or is_template(url):
        return None
    if (descriptor := packed_type(holder, url)) is None:
        raise RunError(f"the proto has no message for the @type '{url}'; add its file to the proto's `files`")
    content = {name: value for name, value in written.items() if name != "@type"}
    if not has_own_json(descriptor):
        return {"@type": url, **_expected_fields(descriptor, content, subset)}
    if content.keys() - {"value"}:
        raise RunError(f"in an Any, {descriptor.full_name} is written with the keys '@type' and 'value' only")
    return {"@type": url, **{name: expected_form(descriptor, value, subset=subset) for name, value in content.items()}}


def _within_matcher(matcher: dict[str, Any], form_of: Callable[[Any], Any]) -> dict[str, Any]:
    """A misspelt field under $not would make it hold for anything."""
    inner = {"$not": form_of(matcher["$not"])} if "$not" in matcher else {}
    choices = matcher.get("$in")
    return matcher | inner | ({"$in": list(map(form_of, choices))} if isinstance(choices, list | tuple) else {})


def _expected_field(field: Any, value: Any, subset: bool) -> Any:
    if not is_repeated(field) or is_template(value):
        return _expected_single(field, value, subset)
    if is_matcher(value):
        form = _within_matcher(value, lambda inner: _expected_field(field, inner, subset))
        if is_map(field):
            return form
        of_items = {k: _expected_single(field, v, subset) for k, v in value.items() if k in ("$contains", "$each")}
        return form | of_items | {k: _expected_field(field, v, subset) for k, v in value.items() if k == "$unordered"}
    if is_map(field) and isinstance(value, dict):
        of_values = field.message_type.fields_by_name["value"]
        return {key: _expected_single(of_values, item, subset) for key, item in value.items()}
    if not is_map(field) and isinstance(value, list):
        return [_expected_single(field, item, subset) for item in value]
    raise RunError(f"{field.full_name} is {'a map' if is_map(field) else 'a list'}, which {value!r} is not")


def _expected_single(field: Any, value: Any, subset: bool) -> Any:
    if is_template(value):
        return value
    if field.message_type:
        return expected_form(field.message_type, value, subset=subset)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return expected_bytes(field.full_name, value)
    if is_matcher(value):
        return _within_matcher(value, lambda inner: _expected_single(field, inner, subset))
    owner = field.containing_type
    holder = build(
        owner, value if owner.full_name in WRAPPERS else {field.name: [value] if is_repeated(field) else value}
    )
    return single(
        field, getattr(holder, field.name)[0] if is_repeated(field) else getattr(holder, field.name), as_characters
    )


def expected_bytes(name: str, written: Any) -> Any:
    """A whole value is base64. A part or a pattern is text, which is looked for as UTF-8."""
    if is_template(written):
        return written
    if not is_matcher(written):
        if (content := _from_base64(as_text(written))) is None:
            remedy = f"write {as_base64(as_text(written).encode())[:200]}, or use $contains or $regex"
            raise RunError(f"{name} holds bytes, whose whole value is base64, which {brief(written)} is not; {remedy}")
        return content
    form = {key: _as_utf8(item) if key in ("$contains", "$regex") else item for key, item in written.items()}
    if isinstance(unwanted := form.get("$not"), str):
        # Many a word is base64 too, and read only as that it would forbid bytes that nobody sends.
        readings = [as_base64(unwanted.encode()), *([] if _from_base64(unwanted) is None else [unwanted])]
        form["$not"] = {"$in": readings}
    return _within_matcher(form, lambda inner: expected_bytes(name, inner))


def _as_utf8(text: Any) -> str:
    return as_characters(as_text(text).encode())


def _from_base64(text: str) -> str | None:
    """In either alphabet, and with or without padding, as protobuf's JSON allows."""
    bare = "".join(text.split()).rstrip("=").replace("-", "+").replace("_", "/")
    with suppress(ValueError):
        if as_base64(content := b64decode(bare + "==")).rstrip("=") == bare:
            return as_characters(content)
    return None
