description: Spans from the OpenTelemetry SDK, over gRPC
tags: [smoke]
