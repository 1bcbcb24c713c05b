"""Where a gRPC request or response differs from what is expected of it."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from harness.matching.compare import SUBSET, WHOLE, Inapplicable, deviation
from harness.matching.json import brief
from harness.matching.multimap import multimap_differences
from harness.model.grpc import GRPC_CODES, ExpectedGrpcContent, GrpcExpect, grpc_code
from harness.model.result import Deviation
from harness.model.wire import ExpectedMultimap
from harness.protocols.driver import Check
from harness.protocols.grpc.calls import UNEXPLAINED, Seen, SeenRequest, SeenResponse
from harness.protocols.grpc.expected import expected_bytes, expected_form
from harness.protocols.grpc.messages import whole_message
from harness.protocols.grpc.schema import path_of


def _expected_metadata(written: ExpectedMultimap) -> ExpectedMultimap:
    def form(name: str, value: Any) -> Any:
        return tuple(form(name, one) for one in value) if isinstance(value, tuple) else expected_bytes(name, value)

    return {name: form(name, value) if name.lower().endswith("-bin") else value for name, value in written.items()}


def content_check(expected: ExpectedGrpcContent, descriptor: Any) -> Check:
    singles = [
        (comparer, expected_form(descriptor, whole_message(descriptor, written), subset=comparer.subset))
        for comparer, written in ((WHOLE, expected.message), (SUBSET, expected.message_contains))
        if written is not None
    ]
    stream = [
        expected_form(descriptor, whole_message(descriptor, one), subset=False) for one in expected.messages or ()
    ]
    metadata = _expected_metadata(expected.metadata)

    def differences(seen: Seen) -> Iterator[Deviation]:
        if metadata:
            yield from multimap_differences(metadata, seen.compared_metadata, "metadata")
        messages = seen.compared_messages if singles or expected.messages is not None else []
        if len(messages) == 1 and isinstance(messages[0], str) and messages[0].startswith(UNEXPLAINED):
            # A matcher for a StringValue would take this for its text.
            yield deviation("message", None, messages[0], f"it is no {descriptor.full_name}", applies=False)
            return
        for comparer, wanted in singles:
            if comparer.subset and len(seen.raw) > 1:
                each = (list(comparer.differences(wanted, message, "message")) for message in messages)
                yield from min(
                    each, key=lambda found: sum(not isinstance(one, Inapplicable) for one in found) * 1000 + len(found)
                )
            else:
                yield from comparer.differences(
                    wanted, messages[0] if len(messages) == 1 else messages or UNSET, "message"
                )
        if expected.messages is not None:
            yield from WHOLE.differences(stream, messages, "messages")

    return differences


def request_check(pattern: ExpectedGrpcContent, method: Any) -> Check:
    path, content = path_of(method), content_check(pattern, method.input_type)

    def differences(seen: SeenRequest) -> Iterator[Deviation]:
        return content(seen) if seen.path == path else iter([deviation("method", path, seen.path)])

    return differences


def response_check(expect: GrpcExpect, method: Any) -> Check:
    status = GRPC_CODES[grpc_code(expect.status)] if isinstance(expect.status, str) else expect.status
    content = content_check(expect, method.output_type)
    trailers = _expected_metadata(expect.trailers)

    def differences(seen: SeenResponse) -> Iterator[Deviation]:
        if not WHOLE.matches(status, seen.status):
            said = f", with {brief(seen.details)}" if seen.details else ""
            yield deviation("status", status, seen.status, f"expected {brief(status)}, got {brief(seen.status)}{said}")
        if expect.details is not None:
            yield from WHOLE.differences(expect.details, seen.details, "details")
        if trailers:
            yield from multimap_differences(trailers, seen.compared_trailers, "trailers")
        yield from content(seen)

    return differences
