"""gRPC requests and responses as they were seen."""

from base64 import b64decode
from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf.json_format import SerializeToJsonError
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from msgspec import UNSET

from harness.matching.multimap import Values, grouped, singly
from harness.model.errors import RunError
from harness.model.grpc import GRPC_CODES
from harness.protocols.calls import MAX_BYTES, Call, Turn
from harness.protocols.grpc.messages import Spelling, as_base64, as_characters, plain
from harness.protocols.grpc.schema import Schema
from harness.protocols.journal import EXECUTION_HEADER, Journal

Metadata = Iterable[tuple[str, str | bytes]]
UNEXPLAINED = "(not in the proto) "
_EXECUTION = EXECUTION_HEADER.lower()


def outgoing_metadata(written: Iterable[tuple[str, str]]) -> tuple[tuple[str, str | bytes], ...]:
    """In a file, the value of a -bin name is base64."""
    try:
        return tuple((name.lower(), b64decode(v + "==") if name.lower().endswith("-bin") else v) for name, v in written)
    except ValueError as error:
        raise RunError(f"the value of a -bin metadata name must be base64: {error}") from None


def _spelled(metadata: Metadata, spell: Spelling) -> Values:
    return grouped((name, spell(value) if isinstance(value, bytes) else value) for name, value in metadata)


class Seen:
    def __init__(self, metadata: Metadata, raw: list[bytes]) -> None:
        self.raw = raw
        self._metadata = metadata
        self._decoded: dict[Spelling, list[Any]] = {}

    def descriptor(self) -> Any:
        raise NotImplementedError

    @property
    def metadata(self) -> Values:
        return _spelled(self._metadata, as_base64)

    @property
    def compared_metadata(self) -> Values:
        return _spelled(self._metadata, as_characters)

    @property
    def messages(self) -> list[Any]:
        return self._plain(as_base64)

    @property
    def compared_messages(self) -> list[Any]:
        return self._plain(as_characters)

    def _plain(self, spell: Spelling) -> list[Any]:
        """One that the proto cannot explain is given as text, which no expected message equals."""
        messages = self._decoded.setdefault(spell, [])
        for raw in self.raw[len(messages) :]:
            try:
                messages.append(plain(GetMessageClass(self.descriptor()).FromString(raw), spell))
            except (DecodeError, RunError, TypeError, ValueError, SerializeToJsonError):
                messages.append(f"{UNEXPLAINED}{as_base64(raw)}")
        return messages

    @property
    def payload(self) -> Any:
        return self.messages[0] if len(self.messages) == 1 else self.messages or UNSET

    def describe(self) -> dict[str, Any]:
        content = {"message": self.payload} if len(self.raw) == 1 else {"messages": self.messages}
        return {"metadata": self.metadata, **content}


class SeenRequest(Seen):
    def __init__(self, schema: Schema, path: str, metadata: Metadata, raw: list[bytes]) -> None:
        super().__init__(metadata, raw)
        self.summary = self.path = path
        self._schema = schema
        # Of a stream that outlasts its turn, the call that stands for it in each.
        self.parts: dict[Turn, Call] = {}

    def without_messages(self) -> "SeenRequest":
        return SeenRequest(self._schema, self.path, self._metadata, [])

    def descriptor(self) -> Any:
        return self._schema.method(self.path).input_type

    def describe(self) -> dict[str, Any]:
        service, _, method = self.path.lstrip("/").rpartition("/")
        return {"service": service, "method": method, **super().describe()}

    def for_templates(self) -> dict[str, Any]:
        """`request`, in a fixture's answer."""
        metadata = singly(self.metadata)
        known = {"method": self.path.rpartition("/")[2], "path": self.path, "headers": metadata, "metadata": metadata}
        return known | {"message": next(iter(self.messages), None), "messages": self.messages}


class SeenResponse(Seen):
    def __init__(
        self,
        method: Callable[[], Any],
        code: int,
        details: str,
        headers: Metadata,
        trailers: Metadata,
        raw: list[bytes],
    ) -> None:
        super().__init__((*headers, *trailers), raw)
        self._trailers = trailers
        self.summary = self.status = GRPC_CODES[code]
        self.details = details
        self._method = method

    @property
    def compared_trailers(self) -> Values:
        return _spelled(self._trailers, as_characters)

    def descriptor(self) -> Any:
        return self._method().output_type

    def describe(self) -> dict[str, Any]:
        return {"status": self.status, "details": self.details, **super().describe()}


def record(journal: Journal, service_id: str, seen: SeenRequest, metadata: Metadata) -> Call:
    named: dict[str, Any] = dict(metadata)
    journal.log.body_bytes += sum(map(len, seen.raw))

    def text() -> bytes:
        return b" ".join([*seen.raw, *(value if isinstance(value, bytes) else value.encode() for _, value in metadata)])

    call = journal.record(service_id, "grpc", seen, named.get(_EXECUTION), named.get("traceparent"), text)
    seen.parts[journal.log.turn] = call
    return call


def record_message(journal: Journal, call: Call, seen: SeenRequest, message: bytes) -> None:
    """A further one of a stream."""
    if not journal.log.overflowed:
        seen.raw.append(message)
        journal.log.body_bytes += len(message)
        journal.log.overflowed = journal.log.body_bytes > MAX_BYTES
        if not call.named_by and (part := _present_part(journal, call, seen)) is not call:
            assert isinstance(part.request, SeenRequest)
            part.request.raw.append(message)
            call = part
        journal.read(call, lambda: message)


def _present_part(journal: Journal, call: Call, seen: SeenRequest) -> Call:
    """An application may keep one stream open for good. What it sends there during a Test is a call of that Test."""
    if (part := seen.parts.get(turn := journal.log.turn)) is None:
        part = seen.parts[turn] = journal.record(call.service_id, "grpc", seen.without_messages(), None, None)
        part.outcome = "on a stream that was open already"
    return part
