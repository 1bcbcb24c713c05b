"""Mail for the runner."""

from harness.model.resources import Service
from harness.model.smtp import SmtpPattern
from harness.protocols.driver import Check, Driver
from harness.protocols.smtp.checks import mail_check
from harness.system.listener import Listener


class SmtpDriver(Driver):
    def boundary(self, service: Service) -> Listener:
        from harness.protocols.smtp.server import MailServer

        return MailServer(service, self.surroundings)

    def call_check(self, service: Service, pattern: SmtpPattern) -> Check:
        return mail_check(pattern)
