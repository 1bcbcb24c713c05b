description: A pod that passes events on to the sink. Replace it with your own manifests.
family: kind
tags: [SUITE_TAG]
sinks:
  - {name: capture, protocol: tcp-json, port: 9000}
