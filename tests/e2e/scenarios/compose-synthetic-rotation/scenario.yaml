description: A log that is renamed and started anew, twice
extends: ../_forwarder
