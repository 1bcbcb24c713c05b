description: Log records from the OpenTelemetry SDK, over HTTP with gzip
tags: [smoke]
