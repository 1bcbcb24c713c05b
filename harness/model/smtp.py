"""What a Test says under `smtp`."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import field

from harness.model.base import Invalid, Model
from harness.model.template import is_template
from harness.model.wire import Matcher

_ADDRESS = re.compile(r'("[^"]*"|[^\s<>,]+)@[^\s<>,@]+')


def _check_address(wanted: Any, key: str) -> None:
    """What no address can equal would hold for ever under `count: 0`."""
    if isinstance(wanted, dict):
        for name in sorted(wanted.keys() & {"$each", "$unordered", "$length"}):
            remedy = "write an entry of calls for each recipient"
            raise Invalid(f"'{key}' is compared with one address at a time, so it takes no {name}; {remedy}", key)
        for inner in _whole_values(wanted):
            _check_address(inner, key)
    elif not is_template(wanted) and not (isinstance(wanted, str) and _ADDRESS.fullmatch(wanted)):
        remedy = "write it like ann@example.com, without a name, or use $contains for a part of it"
        raise Invalid(f"'{wanted}' is not one mail address; {remedy}", key)


def _whole_values(matcher: dict[str, Any]) -> Iterator[Any]:
    yield from (matcher[name] for name in ("$not", "$literal") if name in matcher)
    if isinstance(choices := matcher.get("$in"), list | tuple):
        yield from choices


class SmtpPattern(Model, frozen=True):
    """An expected mail."""

    to: str | Matcher | None = None
    sender: str | Matcher | None = field(default=None, name="from")
    subject: str | Matcher | None = None
    text: str | Matcher | None = None
    html: str | Matcher | None = None

    def __post_init__(self) -> None:
        for key, wanted in (("to", self.to), ("from", self.sender)):
            if wanted is not None:
                _check_address(wanted, key)

    @property
    def label(self) -> str:
        return f"mail to {self.to}" if isinstance(self.to, str) else "mail"
