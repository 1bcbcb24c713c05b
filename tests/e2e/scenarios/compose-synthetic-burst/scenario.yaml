description: 100,000 events from four files at once
extends: ../_forwarder
