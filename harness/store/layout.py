"""The names of the files in a results directory."""

RESULT = "result.json"
SUMMARY = "summary.md"
JUNIT = "junit.xml"
MERGED = "report.json"
PAGE = "report.html"
REPORTS = (RESULT, SUMMARY, JUNIT, PAGE)

STANDALONE_RESULTS = "harness-results"
ORACLE = "oracle.json"
EXPECTED = "expected_rows.json"
EMITTED = "emitted_rows.json"
ACTUAL = "actual_rows.json"
SOURCE = "source_rows.json"
CAPTURE = "captured.ndjson"
# What came after the wait had ended, and a capture that a verify.sh named in place of the usual one.
LATE = "captured.late.ndjson"
JUDGED = "judged.ndjson"
CA_FILE = "ca.pem"
CALLS = "calls.ndjson"
LOGS = "logs"
# Users mount the logs, and a forwarder ships all that it finds there. Ours lie here for as long as services run.
LIVE_LOGS = "harness-logs"
# A folder for each earlier workload of a kept run.
ROUNDS = "rounds"
MARKER = "harness-results.json"
# The inputs that `harness oracle` copied in, and may therefore replace.
COPIES = "copied-inputs.txt"

ALWAYS_OURS = (*REPORTS, EXPECTED, EMITTED, ACTUAL, SOURCE, CAPTURE, LATE, JUDGED)
