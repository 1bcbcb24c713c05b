"""A certificate authority that exists for one run."""

import ssl
from pathlib import Path

from harness.store.ownership import AUTHORITY_NAME


class Authority:
    def __init__(self, certificate_file: Path) -> None:
        import trustme

        self._ca = trustme.CA(organization_name=AUTHORITY_NAME)
        self.certificate = self._ca.cert_pem.bytes()
        self.file = certificate_file
        certificate_file.write_bytes(self.certificate)
        # Containers read it, as whatever user.
        certificate_file.chmod(0o644)

    def server_context(self, host: str) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._ca.issue_cert(host, "localhost", "127.0.0.1").configure_cert(context)
        return context

    def client_context(self) -> ssl.SSLContext:
        """Trusts this authority as well as the machine's own."""
        context = ssl.create_default_context()
        self._ca.configure_trust(context)
        return context
