"""A mail as its reader would see it."""

import re
from collections.abc import Iterator, Sequence
from email import errors, message_from_bytes, policy
from email.headerregistry import HeaderRegistry
from email.message import Message
from email.utils import getaddresses
from html import unescape
from typing import Any

from harness.matching.json import brief

_BODIES = {"text/plain": "text", "text/html": "html"}
_LOST_CONTENT = (
    errors.InvalidBase64CharactersDefect,
    errors.InvalidBase64LengthDefect,
)
_TRANSFER_ENCODINGS = ("", "7bit", "8bit", "binary", "quoted-printable", "base64")
# Every header is read as free text, since the parsers for addresses raise on some that are malformed.
_FREE_TEXT = HeaderRegistry(use_default_map=False)


def _as_utf8(escaped: str) -> str:
    """Bytes outside ASCII come as surrogates, which could not be stored."""
    return escaped.encode(errors="surrogateescape").decode(errors="replace")


def _unfolded(value: str) -> str:
    return _as_utf8(re.sub(r"\r?\n", "", value)).strip()


def _unflowed(text: str, *, deletes_space: bool) -> str:
    """RFC 3676: a line that ends in a space goes on in the next, unless it is the line above a signature."""
    return re.sub(r"(?m)(?<!^--) \n", "" if deletes_space else " ", re.sub(r"(?m)^ ", "", text))


def _text_of(part: Message) -> tuple[str, str | None]:
    """Its text as far as that can be read, and why the rest cannot."""
    encoding = str(part.get("Content-Transfer-Encoding", "")).strip().lower()
    if encoding:
        part.replace_header("Content-Transfer-Encoding", encoding)
    content: Any = part.get_payload(decode=True) or b""
    charset, flaw = part.get_content_charset() or "utf-8", None
    if encoding not in _TRANSFER_ENCODINGS or any(isinstance(defect, _LOST_CONTENT) for defect in part.defects):
        flaw = f"its transfer encoding ({encoding}) cannot be undone"
    try:
        text = content.decode("utf-8" if charset == "us-ascii" else charset)
        text.encode()
    except (LookupError, ValueError):
        text, flaw = content.decode(errors="replace"), f"it is not text in its character set ({charset})"
    text = text.replace("\r\n", "\n")
    if str(part.get_param("format")).lower() == "flowed":
        text = _unflowed(text, deletes_space=str(part.get_param("delsp")).lower() == "yes")
    return text.rstrip("\n"), flaw


def _shown_parts(part: Message) -> Iterator[Message]:
    """Neither attachments nor what an attached mail holds."""
    if part.get_content_disposition() == "attachment":
        return
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        children: Any = part.get_payload()
        for child in children:
            yield from _shown_parts(child)
    else:
        yield part


class SeenMail:
    """`bodies` has `text` and `html` where the mail has them. `flaws` says of a key why it cannot be read."""

    def __init__(self, envelope_sender: str, recipients: Sequence[str], content: bytes) -> None:
        message = message_from_bytes(content, policy=policy.compat32)
        written = [(name.lower(), _unfolded(value)) for name, value in message.raw_items()]
        decoded = [(name, _as_utf8(str(_FREE_TEXT(name, value)))) for name, value in written]
        authors = getaddresses([value for name, value in written if name == "from"])
        self.headers = dict(reversed(decoded))
        self.to = list(map(_as_utf8, recipients))
        self.sender = next((address for _, address in authors if address), _as_utf8(envelope_sender))
        self.subject = self.headers.get("subject", "")
        self.bodies: dict[str, str] = {}
        self.flaws: dict[str, str] = {}
        if "\ufffd" in self.subject:
            self.flaws["subject"] = "it is not text in its character set"
        for part in _shown_parts(message):
            self._read(part)
        texts = (_text_of(part)[0] for part in message.walk() if part.get_content_maintype() == "text")
        self.all_text = "\n".join([_as_utf8(envelope_sender), *self.to, *(value for _, value in decoded), *texts])

    def _read(self, part: Message) -> None:
        kind = part.get_content_type()
        if key := _BODIES.get(kind):
            text, flaw = _text_of(part)
            self.bodies[key] = f"{self.bodies[key]}\n{text}" if key in self.bodies else text
            if flaw:
                self.flaws[key] = flaw
        elif kind.startswith("multipart/"):
            self.flaws |= dict.fromkeys(_BODIES.values(), f"the parts of its {kind} cannot be told apart")
        elif kind.endswith(("pkcs7-mime", "pgp-encrypted")):
            self.flaws |= dict.fromkeys(_BODIES.values(), f"it is wrapped in {kind}")

    @property
    def text(self) -> str:
        """What a capture searches. Of a mail that is only HTML, that, with `&amp;` in its links undone."""
        return self.bodies.get("text") or unescape(self.bodies.get("html", ""))

    @property
    def summary(self) -> str:
        more = f" and {len(self.to) - 3} more" if self.to[3:] else ""
        return f"mail {brief(self.subject)} to {', '.join(self.to[:3])}{more}"

    @property
    def payload(self) -> Any:
        return self.describe()

    def describe(self) -> dict[str, Any]:
        bodies = {key: self.bodies.get(key, "") for key in _BODIES.values()}
        return {"to": self.to, "from": self.sender, "subject": self.subject, **bodies}
