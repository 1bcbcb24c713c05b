"""What Environment and Test files say under `grpc` and `proto`."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta

from harness.model.base import Invalid, Model, Text, one_of, require_unique
from harness.model.errors import suggestion
from harness.model.template import is_template
from harness.model.wire import ExpectedMultimap, Matcher, Multimap, check_address, pairs

Identifier = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$", description="a protobuf name, such as Send")]
Package = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$", description="a package, such as shop.v1")]
BufModule = Annotated[str, Meta(pattern=r"^buf\.build/[\w-]+/[\w.-]+$", description="buf.build/OWNER/NAME")]
# Text and lists are for the well-known types that JSON writes so, such as StringValue and Timestamp.
Message = dict[str, Any] | str | tuple[Any, ...]
ExpectedMessage = (
    Annotated[dict[str, Any], Meta(extra={"expected": True})]
    | str
    | Annotated[tuple[Any, ...], Meta(extra={"expected": True})]
)

# Holds a google.rpc.Status. Clients look for it only among the trailers.
STATUS_DETAILS = "grpc-status-details-bin"
GRPC_CODES = [
    "OK",
    "Canceled",
    "Unknown",
    "InvalidArgument",
    "DeadlineExceeded",
    "NotFound",
    "AlreadyExists",
    "PermissionDenied",
    "ResourceExhausted",
    "FailedPrecondition",
    "Aborted",
    "OutOfRange",
    "Unimplemented",
    "Internal",
    "Unavailable",
    "DataLoss",
    "Unauthenticated",
]
_CODE_NUMBERS = {name.lower(): number for number, name in enumerate(GRPC_CODES)} | {"cancelled": 1}


def grpc_code(name: str) -> int:
    number = _CODE_NUMBERS.get(name.replace("_", "").lower())
    if number is None:
        raise Invalid(f"'{name}' is not a gRPC status; {suggestion(name, GRPC_CODES)}", "status")
    return number


def _check_metadata(metadata: Multimap, field: str, *, of_reply: bool = False) -> None:
    for name, value in pairs(metadata):
        if is_template(name) or is_template(value) or (of_reply and name.lower() == STATUS_DETAILS):
            continue
        if not re.fullmatch(r"(?!grpc-)[0-9a-z_.-]+", name.lower()) or not (value.isascii() and value.isprintable()):
            rule = "a name has letters, digits and _.- and does not start grpc-; a value is printable ASCII"
            raise Invalid(f"'{name}' is not gRPC metadata: {rule}", field, name)


class ProtoField(Model, frozen=True):
    name: Identifier
    type: Literal["string", "bool", "int32", "int64", "uint32", "uint64", "float", "double", "bytes"]
    repeated: bool = False


class ProtoMessage(Model, frozen=True):
    fields: tuple[ProtoField, ...] = ()

    def __post_init__(self) -> None:
        require_unique([field.name for field in self.fields], "the field", "fields")


class ProtoMethod(Model, frozen=True):
    name: Identifier
    request: ProtoMessage = ProtoMessage()
    response: ProtoMessage = ProtoMessage()


class InternalProto(Model, frozen=True):
    package: Package
    service: Identifier
    methods: Annotated[tuple[ProtoMethod, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        require_unique([method.name for method in self.methods], "the method", "methods")


class ExternalProto(Model, frozen=True):
    service: Text
    file: Text | None = None
    files: Annotated[tuple[Text, ...], Meta(min_length=1)] | None = None
    import_paths: tuple[Text, ...] = ()
    buf_module: BufModule | None = None
    reflection: Literal[True] | None = None

    def __post_init__(self) -> None:
        one_of(self, "file", "files", "buf_module", "reflection")
        if self.import_paths and not self.all_files:
            raise Invalid("'import_paths' is for compiling 'file' or 'files'; remove it", "import_paths")

    @property
    def all_files(self) -> tuple[str, ...]:
        return (self.file,) if self.file else self.files or ()


class Proto(Model, frozen=True):
    external: ExternalProto | None = None
    internal: InternalProto | None = None

    def __post_init__(self) -> None:
        one_of(self, "external", "internal")

    @property
    def service(self) -> str:
        if self.external:
            return self.external.service
        assert self.internal
        return f"{self.internal.package}.{self.internal.service}"


class GrpcRequest(Model, frozen=True):
    target: str
    service: Text
    method: Text
    metadata: Multimap = {}
    message: Message | None = None
    messages: tuple[Message, ...] | None = None

    def __post_init__(self) -> None:
        check_address(self.target, "target")
        _check_metadata(self.metadata, "metadata")
        if self.message is not None and self.messages is not None:
            raise Invalid("'message' and 'messages' exclude each other; keep one", "messages")


class GrpcReply(Model, frozen=True):
    status: str = "OK"
    details: str = ""
    message: Message | None = None
    messages: tuple[Message, ...] | None = None
    metadata: Multimap = {}
    trailers: Multimap = {}

    def __post_init__(self) -> None:
        if not is_template(self.status):
            grpc_code(self.status)
        _check_metadata(self.metadata, "metadata", of_reply=True)
        _check_metadata(self.trailers, "trailers", of_reply=True)
        if self.message is not None and self.messages is not None:
            raise Invalid("'message' and 'messages' exclude each other; keep one", "messages")


class ExpectedGrpcContent(Model, frozen=True, kw_only=True):
    metadata: ExpectedMultimap = {}
    message: ExpectedMessage | None = None
    message_contains: ExpectedMessage | None = None
    messages: tuple[ExpectedMessage, ...] | None = None


class GrpcExpect(ExpectedGrpcContent, frozen=True):
    status: str | Matcher
    details: str | Matcher | None = None
    trailers: ExpectedMultimap = {}

    def __post_init__(self) -> None:
        if type(self.status) is str:
            grpc_code(self.status)


class GrpcWhen(ExpectedGrpcContent, frozen=True):
    method: Text


class GrpcPattern(GrpcWhen, frozen=True):
    service: Text
