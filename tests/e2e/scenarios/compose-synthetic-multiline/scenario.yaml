description: Stack traces, joined into one event each
extends: ../_forwarder
