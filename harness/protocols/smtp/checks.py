"""Where a mail differs from an entry of `calls`."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from harness.matching.compare import TEXT, deviation
from harness.matching.json import brief
from harness.model.result import Deviation
from harness.model.smtp import SmtpPattern
from harness.protocols.driver import Check
from harness.protocols.smtp.mail import SeenMail


def _in_lower_case(wanted: Any) -> Any:
    if isinstance(wanted, dict):
        return {name: f"(?i){item}" if name == "$regex" else _in_lower_case(item) for name, item in wanted.items()}
    if isinstance(wanted, list | tuple):
        return list(map(_in_lower_case, wanted))
    return wanted.lower() if isinstance(wanted, str) else wanted


def _of_addresses(key: str, wanted: Any, addresses: list[str]) -> Iterator[Deviation]:
    holds = TEXT.holds({"$contains": _in_lower_case(wanted)}, _in_lower_case(addresses))
    if not holds:
        yield deviation(key, wanted, addresses if addresses[1:] else addresses[0], applies=holds is not None)


def _of_text(key: str, wanted: Any, mail: SeenMail) -> Iterator[Deviation]:
    actual = mail.subject if key == "subject" else mail.bodies.get(key, UNSET)
    wanted = wanted.rstrip("\n") if isinstance(wanted, str) else wanted
    if flaw := mail.flaws.get(key):
        yield deviation(key, wanted, actual, f"cannot be read, since {flaw}", applies=False)
    elif actual is not UNSET or wanted in ({"$absent": True}, {"$any": True}):
        yield from TEXT.differences(wanted, actual, key)
    else:
        # What is forbidden in the one form may have come in the other.
        elsewhere = any(other in mail.flaws or TEXT.matches(wanted, body) for other, body in mail.bodies.items())
        has = f"only {next(iter(mail.bodies))}" if mail.bodies else "neither text nor html"
        yield deviation(key, wanted, UNSET, f"expected {brief(wanted)}, but the mail has {has}", applies=not elsewhere)


def mail_check(pattern: SmtpPattern) -> Check:
    def differences(mail: SeenMail) -> Iterator[Deviation]:
        if pattern.to is not None:
            yield from _of_addresses("to", pattern.to, mail.to)
        if pattern.sender is not None:
            yield from _of_addresses("from", pattern.sender, [mail.sender])
        for key in ("subject", "text", "html"):
            if (wanted := getattr(pattern, key)) is not None:
                yield from _of_text(key, wanted, mail)

    return differences
