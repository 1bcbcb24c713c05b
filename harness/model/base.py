"""What the file formats are built from."""

import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct


class Model(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Part of a user's file. `__post_init__` holds the rules that span its fields."""


class Invalid(ValueError):
    """A broken rule. `path` leads from the struct to the value that is at fault."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


Duration = Annotated[
    float,
    Meta(
        description="A time such as 500ms, 30s or 1m30s. A bare number is seconds.",
        extra={"duration": True},
        extra_json_schema={"format": "time-span"},
    ),
]
Text = Annotated[str, Meta(min_length=1)]
# Never a template.
Verbatim = Meta(extra={"verbatim": True})
Prose = Annotated[str, Verbatim]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Port = Annotated[int, Meta(ge=1, le=65535)]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", description="a variable's name, such as API_TOKEN")]
File = Annotated[str, Meta(min_length=1, extra={"file": True}, description="A path, relative to this file.")]
Command = Text | Annotated[tuple[str, ...], Meta(min_length=1)]

_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_AMOUNT = rf"({_NUMBER}) ?(ms|s|m|h)"


def parse_duration(text: str) -> float:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        raise Invalid(f"'{text}' is not a time; write it like 500ms, 30s or 1m30s")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))


def format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f}ms" if 0 < seconds < 1 else f"{round(seconds, 1):g}s"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def variable_suffix(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def argv(command: Command) -> list[str]:
    """A list runs as it is; text runs in a shell."""
    return ["sh", "-c", command] if isinstance(command, str) else list(command)


def require_free_names(names: Iterable[str], *path: str | int) -> None:
    if taken := sorted({"env", "unique", "uuid"}.intersection(names)):
        raise Invalid(f"templates know '{taken[0]}' already; choose another name", *path, taken[0])


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, *path: str | int) -> "Address":
        found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):([0-9]{1,5})", text)
        if not found or not 0 < int(found[3]) < 65536:
            raise Invalid(f"'{text}' is not an address; write host:port, with IPv6 in brackets", *path)
        return cls((found[1] or found[2]).lower(), int(found[3]))

    @property
    def is_literal(self) -> bool:
        """Whether it is an address of this machine, rather than a name to offer to containers."""
        return self.host == "localhost" or ":" in self.host or self.host.replace(".", "").isdigit()

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def one_of(model: Struct, *names: str, required: bool = True) -> str | None:
    """The only one of the fields `names` that is set."""
    given = [name for name in names if getattr(model, name) is not None]
    if len(given) > 1:
        raise Invalid(f"'{given[0]}' and '{given[1]}' exclude each other; keep one", given[1])
    if required and not given:
        raise Invalid(f"give one of {', '.join(names)}")
    return given[0] if given else None


def require_unique(values: Iterable[object], what: str, field: str) -> None:
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            raise Invalid(f"{what} '{value}' is given twice; each must be unique", field, index)
        seen.add(value)
