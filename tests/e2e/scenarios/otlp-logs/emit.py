import json
import os
from pathlib import Path

from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor

# The exporter finds the sink by OTEL_EXPORTER_OTLP_ENDPOINT.
provider = LoggerProvider()
provider.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(compression=Compression.Gzip)))
logger = provider.get_logger("shop")

scenario, expected = os.environ["SCENARIO_ID"], []
for seq in range(1, 201):
    attributes = {"scenario": scenario, "source_id": "shop", "event_id": f"{scenario}:{seq}", "seq": seq}
    logger.emit(body=f"order {seq} placed", severity_text="INFO", attributes=attributes)
    expected.append({**attributes, "signal": "logs", "body": f"order {seq} placed", "severity_text": "INFO"})
provider.shutdown()

Path(os.environ["E2E_RESULTS_DIR"], "expected_rows.json").write_text(json.dumps(expected))
