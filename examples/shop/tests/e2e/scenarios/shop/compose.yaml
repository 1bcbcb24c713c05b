# Laid over the repository's Compose file, so that the shop trusts the mocked payment service.
services:
  api: &trusting
    environment: {SSL_CERT_FILE: /ca.pem}
    volumes: ["${E2E_CA_FILE}:/ca.pem:ro"]
  worker: *trusting
