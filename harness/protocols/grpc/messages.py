"""Protobuf messages as plain data with every default filled in, so that the one matcher can compare them."""

import math
import struct
from base64 import b64encode
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from harness.matching.operators import holds_matcher, is_matcher
from harness.model.errors import RunError, suggestion


def _is_repeated(field: Any) -> bool:
    """Protobuf 5 has only `label`, and protobuf 7 only `is_repeated`."""
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _has_own_json(descriptor: Any) -> bool:
    return bool(descriptor.full_name.startswith("google.protobuf."))


def _with_doubles(value: Any) -> Any:
    """Protobuf has no decimals."""
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() and abs(value) < 2**64 else float(value)
    return list(map(_with_doubles, value)) if isinstance(value, list | tuple) else value


def build(descriptor: Any, fields: Any) -> Any:
    try:
        return json_format.ParseDict(
            _with_doubles(fields), GetMessageClass(descriptor)(), descriptor_pool=descriptor.file.pool
        )
    except (json_format.ParseError, TypeError, ValueError) as error:
        raise RunError(f"the message does not fit {descriptor.full_name}: {' '.join(str(error).split())}") from None


def plain(message: Any) -> Any:
    """A field that tracks presence is left out when it is unset."""
    descriptor = message.DESCRIPTOR
    if _has_own_json(descriptor):
        return json_format.MessageToDict(
            message, preserving_proto_field_name=True, descriptor_pool=descriptor.file.pool
        )
    fields: dict[str, Any] = {}
    for field in descriptor.fields:
        value = getattr(message, field.name)
        if _is_map(field):
            of_values = field.message_type.fields_by_name["value"]
            fields[field.name] = {_key(key): _single(of_values, item) for key, item in value.items()}
        elif _is_repeated(field):
            fields[field.name] = [_single(field, item) for item in value]
        elif not field.has_presence or message.HasField(field.name):
            fields[field.name] = _single(field, value)
    return fields


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _single(field: Any, value: Any) -> Any:
    if field.message_type:
        return plain(value)
    if field.enum_type:
        named = field.enum_type.values_by_number.get(value)
        return named.name if named else value
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if field.type == FieldDescriptor.TYPE_FLOAT:
        shorter = (float(f"{value:.{digits}g}") for digits in range(6, 10))
        return next(number for number in shorter if struct.pack("f", number) == struct.pack("f", value))
    return value


def expected_form(descriptor: Any, written: Any, *, subset: bool) -> Any:
    """What `plain` gives for the message that `written` means, with its matchers left in place."""
    if is_matcher(written):
        return _within_matcher(written, lambda inner: expected_form(descriptor, inner, subset=subset))
    if _has_own_json(descriptor) and holds_matcher(written):
        return written
    if _has_own_json(descriptor) or not isinstance(written, dict):
        return plain(build(descriptor, written))
    defaults = plain(GetMessageClass(descriptor)())
    form = {} if subset else dict(defaults)
    by_name = {name: field for field in descriptor.fields for name in (field.json_name, field.name)}
    for name, value in written.items():
        if name not in by_name:
            raise RunError(
                f"{descriptor.full_name} has no field '{name}'; {suggestion(name, descriptor.fields_by_name)}"
            )
        field = by_name[name]
        if value is None or value == {"$absent": True}:
            form[field.name] = defaults.get(field.name, {"$absent": True})
        else:
            form[field.name] = _expected_field(field, value, subset)
    return form


def _within_matcher(matcher: dict[str, Any], form_of: Callable[[Any], Any]) -> dict[str, Any]:
    """A misspelt field under $not would make it hold for anything."""
    inner = {"$not": form_of(matcher["$not"])} if "$not" in matcher else {}
    return matcher | inner | ({"$in": list(map(form_of, matcher["$in"]))} if "$in" in matcher else {})


def _expected_field(field: Any, value: Any, subset: bool) -> Any:
    if _is_map(field) and isinstance(value, dict) and not is_matcher(value):
        of_values = field.message_type.fields_by_name["value"]
        return {key: _expected_single(of_values, item, subset) for key, item in value.items()}
    if _is_repeated(field) and not _is_map(field):
        if isinstance(value, list):
            return [_expected_single(field, item, subset) for item in value]
        if is_matcher(value):
            of_items = {k: _expected_single(field, v, subset) for k, v in value.items() if k in ("$contains", "$each")}
            whole = {k: _expected_field(field, v, subset) for k, v in value.items() if k == "$unordered"}
            return _within_matcher(value, lambda inner: _expected_field(field, inner, subset)) | of_items | whole
    if _is_repeated(field) and not is_matcher(value):
        raise RunError(f"{field.full_name} is {'a map' if _is_map(field) else 'a list'}, which {value!r} is not")
    return _expected_single(field, value, subset)


def _expected_single(field: Any, value: Any, subset: bool) -> Any:
    if is_matcher(value):
        return _within_matcher(value, lambda inner: _expected_single(field, inner, subset))
    if field.message_type:
        return expected_form(field.message_type, value, subset=subset)
    holder = build(field.containing_type, {field.name: [value] if _is_repeated(field) else value})
    return _single(field, getattr(holder, field.name)[0] if _is_repeated(field) else getattr(holder, field.name))
