"""A certificate authority that exists for one run."""

import ssl
from pathlib import Path


class Authority:
    def __init__(self, certificate_file: Path) -> None:
        import trustme

        self._ca = trustme.CA()
        self.certificate = self._ca.cert_pem.bytes()
        self.file = certificate_file
        certificate_file.write_bytes(self.certificate)
        # Containers read it, as whatever user.
        certificate_file.chmod(0o644)

    def key_and_chain(self, host: str) -> tuple[bytes, bytes]:
        issued = self._ca.issue_cert(host, "localhost", "127.0.0.1")
        return issued.private_key_pem.bytes(), b"".join(pem.bytes() for pem in issued.cert_chain_pems)

    def server_context(self, host: str) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._ca.issue_cert(host, "localhost", "127.0.0.1").configure_cert(context)
        return context

    def client_context(self) -> ssl.SSLContext:
        """Trusts this authority as well as the machine's own."""
        context = ssl.create_default_context()
        self._ca.configure_trust(context)
        return context
