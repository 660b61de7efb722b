"""What both clients share: finding the socket, and a connection's lifetime."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from provider_bridge import private_socket
from provider_bridge.protocol import frames


def default_socket_path() -> str:
    """The daemon's socket, found as the commands find it."""
    from provider_bridge.settings.load import locate_socket  # a client that is given its path needs no settings

    return locate_socket(None, None)


class BaseClient:
    """Each call has its own connection, so a client can be shared and needs no closing."""

    def __init__(self, socket_path: str | os.PathLike[str] | None = None, *, app: str | None = None) -> None:
        """Usage is recorded under `app`, which is this program's name unless given."""
        self.socket_path = default_socket_path() if socket_path is None else os.fspath(socket_path)
        self._hello = frames.record_frame(frames.HELLO, frames.Hello(frames.VERSION, app=app or ""))

    @contextmanager
    def _connection(self) -> Iterator[socket.socket]:
        opened_by = os.getpid()
        with private_socket.connect(self.socket_path) as sock:
            try:
                yield sock
            finally:
                # A forked child holds the connection open, so closing it here would not cancel the call.
                # The child itself must only close it, or its exit would cancel its parent's call.
                if os.getpid() == opened_by:
                    with suppress(OSError):
                        sock.shutdown(socket.SHUT_RDWR)
