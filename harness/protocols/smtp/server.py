"""A mail server that records each mail, and reports all traffic that might have been one and was not."""

import asyncio
import logging
import re
import ssl
from collections import defaultdict
from functools import partial
from typing import Any
from weakref import WeakSet

from aiosmtpd.smtp import MISSING, SMTP, Envelope, Session, TLSSetupException, syntax

from harness.model.resources import Service
from harness.protocols.calls import CallLog, Unreadable
from harness.protocols.driver import ProtocolContext
from harness.protocols.journal import EXECUTION_HEADER, Journal
from harness.protocols.smtp.mail import SeenMail
from harness.system.listener import SocketListener

MAX_MAIL_BYTES = 32 << 20
_MAX_COMMAND_BYTES = 16 << 10
_STALLED_SECONDS = 0.2
# A client of TLS speaks first, and one of STARTTLS waits to be greeted. By port, how long to listen for the former.
_TLS_PATIENCE = {465: None, 25: 0.0, 587: 0.0}
_TLS_PATIENCE_ELSEWHERE = 0.25
# What each mechanism asks a client that has sent nothing with its command.
_CHALLENGES = {"PLAIN": [""], "LOGIN": ["Username:", "Password:"], "CRAM-MD5": ["<1.1@harness>"], "XOAUTH2": [""]}
_NO_MAIL = re.compile(rb"(?i)(\s*(QUIT|RSET|NOOP|EHLO|HELO)\b.*)*\s*")
_REFUSALS = {
    "454": "STARTTLS, which it does not offer; give the service `tls: true`",
    "552": f"a mail of more than {MAX_MAIL_BYTES >> 20} MiB, which is the limit",
}
_UNFINISHED = "a mail that was never finished"

# Or aiosmtpd's warnings would be printed among the verdicts.
logging.getLogger("mail.log").addHandler(logging.NullHandler())


class _Mailbox:
    """aiosmtpd finds its hooks by these names."""

    def __init__(self, service_id: str, journal: Journal) -> None:
        self.service_id = service_id
        self.journal = journal

    async def handle_EHLO(self, _: SMTP, session: Session, __: Envelope, name: str, offers: list[str]) -> list[str]:
        session.host_name = name
        return [f"250-AUTH {' '.join(_CHALLENGES)}" if offer.startswith("250-AUTH") else offer for offer in offers]

    async def handle_DATA(self, _: SMTP, __: Session, envelope: Envelope) -> str:
        content = envelope.original_content or b""
        mail = SeenMail(envelope.mail_from or "", envelope.rcpt_tos, content)
        self.journal.log.body_bytes += len(content)
        names = mail.headers.get(EXECUTION_HEADER.lower()), mail.headers.get("traceparent")
        self.journal.record(self.service_id, "smtp", mail, *names, mail.all_text.encode).outcome = "accepted"
        return "250 OK"


class _Connection(SMTP):
    # Applications do send HTML as one long line, and tokens that are longer than a command may be.
    line_length_limit = MAX_MAIL_BYTES
    command_size_limit = _MAX_COMMAND_BYTES

    def __init__(self, mailbox: _Mailbox, host: str, tls: ssl.SSLContext | None) -> None:
        super().__init__(
            mailbox,
            data_size_limit=MAX_MAIL_BYTES,
            enable_SMTPUTF8=True,
            hostname=host,
            ident="ESMTP",
            tls_context=tls,
            auth_require_tls=False,
            loop=asyncio.get_running_loop(),
        )
        self.command_size_limits = defaultdict(lambda: _MAX_COMMAND_BYTES)
        self._journal = mailbox.journal
        self._unreadable = partial(mailbox.journal.record_unreadable, mailbox.service_id)
        self._has_spoken = self._is_in_mail = False
        self._stall: tuple[CallLog, Unreadable] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if transport.get_extra_info("ssl_object"):
            self.tls_context = None
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if not self._has_spoken and not re.match(rb"[A-Za-z\s]", data):
            remedy = "for TLS from the first byte, give the service `tls: true` and the port 465"
            self._unreadable(f"bytes that are not SMTP, such as TLS at a plain port or another protocol; {remedy}")
            self.hang_up()
            return
        self._has_spoken = True
        super().data_received(data)

    def eof_received(self) -> bool:
        """aiosmtpd would leave open a connection that ends before its greeting, and what that sent unreported."""
        super().eof_received()
        return False

    def connection_lost(self, error: Exception | None) -> None:
        unread = bytes(getattr(self._reader, "_buffer", b""))
        if self._is_in_mail:
            self._unreadable(_UNFINISHED)
        elif not _NO_MAIL.fullmatch(b"\n".join(line[:5] for line in unread.splitlines())):
            self._unreadable("bytes from a client that left without waiting for the answer")
        super().connection_lost(error)

    def hang_up(self) -> None:
        if self.transport:
            self.transport.close()

    async def push(self, status: Any) -> None:
        """Whatever is refused may have been a forbidden mail."""
        if isinstance(status, str) and status.startswith(("4", "5")):
            said = status[:100].encode(errors="replace").decode()
            self._unreadable(_REFUSALS.get(status[:3], f"something that it refused as SMTP ({said})"))
        await super().push(status)

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, TLSSetupException):
            why = getattr(error.__cause__, "reason", None) or "the client closed the connection"
            self._unreadable(f"a TLS handshake that failed ({why}); have the client trust $E2E_CA_FILE")
        elif isinstance(error, OSError):
            self.hang_up()
            return "221 Bye"
        return f"554 Cannot be read: {type(error).__name__}"

    @syntax("AUTH <mechanism>")
    async def smtp_AUTH(self, arg: str | None) -> None:
        mechanism, _, initial = (arg or "").partition(" ")
        for challenge in _CHALLENGES.get(mechanism.upper(), [""])[bool(initial) :]:
            if await self.challenge_auth(challenge) is MISSING:
                return
        await self.push("235 2.7.0 Authentication successful")

    @syntax("MAIL FROM: <address>", extended=" [SP <mail-parameters>]")
    async def smtp_MAIL(self, arg: str | None) -> None:
        """A server that offers AUTH must take this parameter (RFC 4954), and aiosmtpd does not."""
        await super().smtp_MAIL(arg and re.sub(r"(?i) AUTH=\S+", "", arg))

    @syntax("DATA")
    async def smtp_DATA(self, arg: str) -> None:
        """A mail that hangs counts as unreadable until it ends, since a Test may be judged meanwhile."""
        timer = self.loop.call_later(_STALLED_SECONDS, self._note_stall)
        self._is_in_mail = True
        try:
            await super().smtp_DATA(arg)
        finally:
            timer.cancel()
        self._is_in_mail = False
        if self._stall:
            (log, entry), self._stall = self._stall, None
            log.unreadable.remove(entry)

    def _note_stall(self) -> None:
        log = self._journal.log
        before = len(log.unreadable)
        self._unreadable(_UNFINISHED)
        self._stall = (log, log.unreadable[-1]) if len(log.unreadable) > before else None


class MailServer(SocketListener):
    def __init__(self, service: Service, surroundings: ProtocolContext) -> None:
        host, port = service.offered_at
        journal, authority = surroundings.journal, surroundings.authority
        tls = authority.server_context(host) if authority and service.tls else None
        mailbox = _Mailbox(service.id, journal)
        self._connections: WeakSet[_Connection] = WeakSet()

        def connect() -> _Connection:
            self._connections.add(connection := _Connection(mailbox, host, tls))
            return connection

        patience = _TLS_PATIENCE.get(port, _TLS_PATIENCE_ELSEWHERE)
        super().__init__(connect, tls, partial(journal.record_unreadable, service.id), tls_patience=patience)

    async def stop(self) -> None:
        await super().stop()
        for connection in list(self._connections):
            connection.hang_up()
