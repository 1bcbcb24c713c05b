description: A forwarder that is killed reads its file again, and loses nothing
extends: ../_forwarder
