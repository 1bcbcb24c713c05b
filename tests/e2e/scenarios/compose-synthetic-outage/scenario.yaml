description: A forwarder holds events back while its sink is down
extends: ../_forwarder
