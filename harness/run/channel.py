"""Messages between a run's owner and those who drive it. Both ends are this user's own processes.

A request is a verb and its arguments. It is answered by any number of `progress`, then `done` or `raised`.
"""

import pickle
import socket
from collections.abc import Callable
from typing import Any

HEADER_BYTES = 8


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
        self._connection.sendall(frame(*message))

    def ask(self, *message: Any, observe: Callable[[Any], None] = lambda _: None) -> Any:
        """Raises ConnectionError if the owner is gone."""
        self.tell(*message)
        while size := int.from_bytes(self._incoming.read(HEADER_BYTES)):
            if len(body := self._incoming.read(size)) < size:
                break
            kind, value = pickle.loads(body)
            if kind == "done":
                return value
            if kind == "raised":
                raise value
            observe(value)
        raise ConnectionResetError

    def await_close(self) -> None:
        self._incoming.read()

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()
