"""Messages between a run's owner and those who drive it. Both ends are this user's own processes.

A request is a verb and its arguments. It is answered by any number of `progress`, then `done` or `raised`.
"""

import pickle
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

HEADER_BYTES = 8


class OwnerGone(Exception):
    """Not a ConnectionError, which an observer's own closed pipe would be too."""


def frame(*message: Any) -> bytes:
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

    def tell(self, *message: Any) -> None:
        """If the owner is gone, the next answer shows it."""
        with suppress(OSError):
            self._connection.sendall(frame(*message))

    def _read(self, size: int) -> bytes:
        with suppress(ConnectionError):
            if len(data := self._incoming.read(size)) == size:
                return data
        raise OwnerGone

    def ask(self, *message: Any, observe: Callable[[Any], None] = lambda _: None) -> Any:
        self.tell(*message)
        while True:
            kind, value = pickle.loads(self._read(int.from_bytes(self._read(HEADER_BYTES))))
            if kind == "done":
                return value
            if kind == "raised":
                raise value
            observe(value)

    def await_close(self) -> None:
        with suppress(ConnectionError):
            self._incoming.read()

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()
