description: OTLP log records, straight to the sink. Put your collector in between, with a compose.yaml.
family: otlp
tags: [SUITE_TAG]
