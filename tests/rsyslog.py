"""Scenarios on the bundled forwarder, each with or without the one thing that makes it right."""

from support import IMAGE, ROOT

CONF = (ROOT / "tests/e2e/scenarios/_forwarder/rsyslog.conf").read_text()
EXTENDS = {"scenario.yaml": "extends: ../_forwarder"}
EVENTS = {"emit": {"count": 50, "fields": {"level": "INFO"}, "to": {"file": "logs/app.log"}}}


def filtering(has_rule):
    """It polls, so the forbidden events come a second after the last expected one."""
    polling = CONF.replace('load="imfile"', 'load="imfile" mode="polling" pollingInterval="1"').replace("app*", "app")
    rule = 'if $rawmsg contains "DEBUG" then stop\n' * has_rule
    debug = {"emit": EVENTS["emit"] | {"fields": {"level": "DEBUG"}, "expect": False}}
    steps = [EVENTS, {"wait": {"rows": 50}}, debug]
    return EXTENDS | {
        "rsyslog.conf": polling.replace("template(", rule + "template("),
        "workload.yaml": {"steps": steps},
    }


def restarting(has_state):
    """It takes a second to start."""
    forget = "" if has_state else "rm -f /tmp/imfile-state*; "
    forwarder = {
        "image": IMAGE,
        "command": ["sh", "-c", f"{forget}sleep 1; exec rsyslogd -n -iNONE -f /etc/forwarder.conf"],
        "volumes": ["./rsyslog.conf:/etc/forwarder.conf:ro", "${E2E_LOG_DIR}:/logs:ro"],
    }
    steps = [EVENTS, {"wait": {"rows": 50}}, {"fault": {"restart": "forwarder"}}]
    return EXTENDS | {"compose.yaml": {"services": {"forwarder": forwarder}}, "workload.yaml": {"steps": steps}}
