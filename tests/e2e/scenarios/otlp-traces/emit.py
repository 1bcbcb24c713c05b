import json
import os
from pathlib import Path

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["E2E_SINK_CAPTURE_4317"], insecure=True)))
tracer = provider.get_tracer("shop")

scenario, expected = os.environ["SCENARIO_ID"], []
for seq in range(1, 101):
    attributes = {"scenario": scenario, "source_id": "shop", "event_id": f"{scenario}:{seq}", "seq": seq}
    with tracer.start_as_current_span("checkout", attributes=attributes) as span:
        context = span.get_span_context()
    ids = {"trace_id": f"{context.trace_id:032x}", "span_id": f"{context.span_id:016x}"}
    expected.append({**attributes, **ids, "signal": "traces", "name": "checkout"})
provider.shutdown()

Path(os.environ["E2E_RESULTS_DIR"], "expected_rows.json").write_text(json.dumps(expected))
