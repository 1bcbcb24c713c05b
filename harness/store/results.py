"""result.json."""

from pathlib import Path

import msgspec

from harness.matching.json import pretty
from harness.model.errors import Refused
from harness.model.result import SCHEMA_VERSION, Result


class _Versioned(msgspec.Struct):
    schema_version: int


def encode_result(result: Result) -> bytes:
    return pretty(result) + b"\n"


def read_result(path: Path) -> Result:
    try:
        content = path.read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(content, type=_Versioned).schema_version
        if version > SCHEMA_VERSION:
            raise Refused.at(path, f"has format version {version}, from a later harness; upgrade this one")
        return msgspec.json.decode(content, type=Result)
    except OSError as error:
        raise Refused.at(path, f"cannot be read: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused.at(path, f"is not a result of the harness: {error}") from None
