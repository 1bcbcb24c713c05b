"""Protobuf messages as plain data with every default filled in, so that the one matcher can compare them."""

import math
import struct
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from harness.matching.json import NOT_JSON, brief, decode
from harness.model.errors import RunError

ANY = "google.protobuf.Any"
WRAPPERS = frozenset(
    f"google.protobuf.{kind}Value"
    for kind in ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
)
_OWN_JSON = WRAPPERS | {
    f"google.protobuf.{name}" for name in ("Any", "Timestamp", "Duration", "FieldMask", "Struct", "Value", "ListValue")
}
Spelling = Callable[[bytes], str]


def as_base64(content: bytes) -> str:
    return b64encode(content).decode()


def as_characters(content: bytes) -> str:
    """One for each byte, so that the matchers for text judge the bytes themselves."""
    return content.decode("latin-1")


def is_repeated(field: Any) -> bool:
    """Protobuf 5 has only `label`, and protobuf 7 only `is_repeated`."""
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def has_own_json(descriptor: Any) -> bool:
    return descriptor.full_name in _OWN_JSON


def packed_type(holder: Any, url: str) -> Any:
    """The descriptor of what an Any holds, if the proto has it."""
    try:
        return holder.file.pool.FindMessageTypeByName(url.rpartition("/")[2])
    except KeyError:
        return None


def _with_doubles(value: Any) -> Any:
    """Protobuf has no decimals."""
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() and abs(value) < 2**64 else float(value)
    return list(map(_with_doubles, value)) if isinstance(value, list | tuple) else value


def whole_message(descriptor: Any, written: Any) -> Any:
    """A whole message that is no mapping is loaded as text, since only its type tells what it spells."""
    if type(written) is str and descriptor.full_name in ("google.protobuf.BoolValue", "google.protobuf.Value"):
        with suppress(*NOT_JSON):
            return decode(written)
    return written


def build(descriptor: Any, fields: Any) -> Any:
    message, name = GetMessageClass(descriptor)(), descriptor.full_name
    if fields == {} and name != "google.protobuf.Value":
        return message
    if not isinstance(fields, dict) and not has_own_json(descriptor):
        raise RunError(f"{name} is written as a mapping of its fields, which {brief(fields)} is not")
    if isinstance(fields, dict) and name in WRAPPERS:
        raise RunError(f"{name} is written as the bare value, as in `message: 5`, not as a mapping")
    try:
        return json_format.ParseDict(_with_doubles(fields), message, descriptor_pool=descriptor.file.pool)
    except (json_format.ParseError, TypeError, ValueError, AttributeError, KeyError) as error:
        remedy = "; add its file to the proto's `files`" if "find message descriptor" in str(error) else ""
        raise RunError(f"the message does not fit {name}: {' '.join(str(error).split())}{remedy}") from None


def serialized(descriptor: Any, written: Any) -> bytes:
    return bytes(build(descriptor, whole_message(descriptor, written)).SerializeToString())


def plain(message: Any, spell: Spelling = as_base64) -> Any:
    """A field that tracks presence is left out when it is unset. Unlike in protobuf's JSON, an int64 is a number."""
    descriptor = message.DESCRIPTOR
    if descriptor.full_name in WRAPPERS:
        return single(descriptor.fields_by_name["value"], message.value, spell)
    if descriptor.full_name == ANY:
        return _unpacked(message, spell)
    if has_own_json(descriptor):
        return json_format.MessageToDict(message)
    fields: dict[str, Any] = {}
    for field in descriptor.fields:
        value = getattr(message, field.name)
        if is_map(field):
            of_values = field.message_type.fields_by_name["value"]
            fields[field.name] = {_key(key): single(of_values, item, spell) for key, item in value.items()}
        elif is_repeated(field):
            fields[field.name] = [single(field, item, spell) for item in value]
        elif not field.has_presence or message.HasField(field.name):
            fields[field.name] = single(field, value, spell)
    return fields


def _unpacked(packed: Any, spell: Spelling) -> dict[str, Any]:
    if (descriptor := packed_type(packed.DESCRIPTOR, packed.type_url)) is None:
        return {"@type": packed.type_url, "value": spell(packed.value)} if packed.type_url else {}
    content = plain(GetMessageClass(descriptor).FromString(packed.value), spell)
    return {"@type": packed.type_url, **({"value": content} if has_own_json(descriptor) else content)}


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def single(field: Any, value: Any, spell: Spelling) -> Any:
    if field.message_type:
        return plain(value, spell)
    if field.enum_type:
        named = field.enum_type.values_by_number.get(value)
        return named.name if named else value
    if isinstance(value, bytes):
        return spell(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if field.type == FieldDescriptor.TYPE_FLOAT:
        shorter = (float(f"{value:.{digits}g}") for digits in range(6, 10))
        return next(number for number in shorter if struct.pack("f", number) == struct.pack("f", value))
    return value
