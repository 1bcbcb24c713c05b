"""gRPC requests and responses as they were seen, and what they are compared with."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from msgspec import UNSET

from harness.matching.compare import SUBSET, WHOLE, Inapplicable, deviation
from harness.matching.json import brief
from harness.matching.multimap import Values, grouped, multimap_differences, singly
from harness.model.errors import RunError, suggestion
from harness.model.result import Deviation
from harness.model.wire import GRPC_CODES, ExpectedGrpcContent, GrpcExpect, grpc_code
from harness.protocols.calls import MAX_BYTES, Call, Turn
from harness.protocols.driver import Check
from harness.protocols.grpc.messages import expected_form, plain
from harness.protocols.journal import EXECUTION_HEADER, Journal

Metadata = Iterable[tuple[str, str | bytes]]
_EXECUTION = EXECUTION_HEADER.lower()


class Schema:
    """A service's descriptor. By reflection it is known only once the system is up."""

    def __init__(self, service: Any = None) -> None:
        self.service = service

    def method(self, name: str, service: str | None = None) -> Any:
        """`name` is Send or /package.Service/Send. Any service of the same proto will do."""
        if self.service is None:
            raise RunError("no proto yet")
        in_name, _, name = name.lstrip("/").rpartition("/")
        found = self.service
        if (wanted := in_name or service) and wanted not in (found.full_name, found.name):
            try:
                found = found.file.pool.FindServiceByName(wanted)
            except KeyError:
                raise RunError(f"the proto has no service '{wanted}'; did you mean '{found.full_name}'?") from None
        if name not in found.methods_by_name:
            raise RunError(f"{found.full_name} has no method '{name}'; {suggestion(name, found.methods_by_name)}")
        return found.methods_by_name[name]


def path_of(method: Any) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


def outgoing_metadata(written: Iterable[tuple[str, str]]) -> tuple[tuple[str, str | bytes], ...]:
    """In a file, the value of a -bin name is base64."""
    try:
        return tuple((name.lower(), b64decode(v + "==") if name.lower().endswith("-bin") else v) for name, v in written)
    except ValueError as error:
        raise RunError(f"the value of a -bin metadata name must be base64: {error}") from None


class Seen:
    def __init__(self, metadata: Metadata, raw: list[bytes]) -> None:
        self.raw = raw
        self._metadata = metadata
        self._messages: list[Any] = []

    def descriptor(self) -> Any:
        raise NotImplementedError

    @property
    def metadata(self) -> Values:
        return grouped((name, b64encode(v).decode() if isinstance(v, bytes) else v) for name, v in self._metadata)

    @property
    def messages(self) -> list[Any]:
        """One that the proto cannot explain is given as text, which no expected message equals."""
        for raw in self.raw[len(self._messages) :]:
            try:
                self._messages.append(plain(GetMessageClass(self.descriptor()).FromString(raw)))
            except (DecodeError, RunError, TypeError, ValueError):
                self._messages.append(f"(not in the proto) {b64encode(raw).decode()}")
        return self._messages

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
        self, method: Callable[[], Any], code: int, details: str, metadata: Metadata, raw: list[bytes]
    ) -> None:
        super().__init__(metadata, raw)
        self.summary = self.status = GRPC_CODES[code]
        self.details = details
        self._method = method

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


def _content_check(expected: ExpectedGrpcContent, descriptor: Any) -> Check:
    singles = [
        (comparer, expected_form(descriptor, written, subset=comparer.subset))
        for comparer, written in ((WHOLE, expected.message), (SUBSET, expected.message_contains))
        if written is not None
    ]
    stream = [expected_form(descriptor, written, subset=False) for written in expected.messages or ()]

    def differences(seen: Seen) -> Iterator[Deviation]:
        if expected.metadata:
            yield from multimap_differences(expected.metadata, seen.metadata, "metadata")
        for comparer, wanted in singles:
            if comparer.subset and len(seen.raw) > 1:
                each = (list(comparer.differences(wanted, message, "message")) for message in seen.messages)
                yield from min(
                    each, key=lambda found: sum(not isinstance(one, Inapplicable) for one in found) * 1000 + len(found)
                )
            else:
                yield from comparer.differences(wanted, seen.payload, "message")
        if expected.messages is not None:
            yield from WHOLE.differences(stream, seen.messages, "messages")

    return differences


def request_check(pattern: ExpectedGrpcContent, method: Any) -> Check:
    path, content = path_of(method), _content_check(pattern, method.input_type)

    def differences(seen: SeenRequest) -> Iterator[Deviation]:
        return content(seen) if seen.path == path else iter([deviation("method", path, seen.path)])

    return differences


def response_check(expect: GrpcExpect, method: Any) -> Check:
    status = GRPC_CODES[grpc_code(expect.status)] if isinstance(expect.status, str) else expect.status
    content = _content_check(expect, method.output_type)

    def differences(seen: SeenResponse) -> Iterator[Deviation]:
        if not WHOLE.matches(status, seen.status):
            said = f", with {brief(seen.details)}" if seen.details else ""
            yield deviation("status", status, seen.status, f"expected {brief(status)}, got {brief(seen.status)}{said}")
        yield from content(seen)

    return differences
