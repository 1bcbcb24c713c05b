"""Carries messages between a run's owner and its clients. Both ends are this user's own processes."""

import pickle
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from harness.owner.messages import Answer, Done, Raised, Request

HEADER_BYTES = 8


class OwnerGone(Exception):
    """Not a ConnectionError, which an observer's own closed pipe would be too."""


def frame(message: object) -> bytes:
    body = pickle.dumps(message)
    return len(body).to_bytes(HEADER_BYTES) + body


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")

    @classmethod
    def to(cls, path: str) -> "Channel":
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(path)
        except OSError:
            connection.close()
            raise
        return cls(connection)

    def tell(self, message: object) -> None:
        """If the owner is gone, the next answer shows it."""
        with suppress(OSError):
            self._connection.sendall(frame(message))

    def _read(self, size: int) -> bytes:
        with suppress(ConnectionError):
            if len(data := self._incoming.read(size)) == size:
                return data
        raise OwnerGone

    def ask(self, request: Request[Answer], observe: Callable[[Any], None] = lambda _: None) -> Answer:
        self.tell(request)
        while True:
            match pickle.loads(self._read(int.from_bytes(self._read(HEADER_BYTES)))):
                case Done(value):
                    return cast("Answer", value)
                case Raised(error):
                    raise error
                case progress:
                    observe(progress)

    def await_close(self) -> None:
        with suppress(ConnectionError):
            self._incoming.read()

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()
