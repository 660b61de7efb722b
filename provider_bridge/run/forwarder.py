"""The process that carries a command's connections to the daemon: forwarder.py COMMAND_PID SOCKET APP

Its standard input is the listening socket. Each TCP connection gets its own connection to the daemon, so a caller
that closes cancels its call. Responses are copied without being parsed, and a side is not read while the other is
behind. There is one of these for each command, so it imports little: not trio, click or msgspec.
"""

import ctypes
import os
import selectors
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from selectors import EVENT_READ, EVENT_WRITE

from provider_bridge import private_socket, tuning
from provider_bridge.errors import BridgeError
from provider_bridge.run import TOKEN_VARIABLE
from provider_bridge.run.gate import Gate, Rejected

_READ_BYTES = 64 * 1024
_UNAUTHENTICATED_CONNECTIONS = 1024  # any local user can connect, so past this many the oldest is dropped
_SHORTAGE_SECONDS = 0.05
_SYS_PIDFD_OPEN = 434


class Side:
    """One socket of a link, and the bytes that it has not taken yet."""

    def __init__(self, sock: socket.socket, selector: selectors.BaseSelector, on_ready: Callable[[int], None]) -> None:
        sock.setblocking(False)
        self.socket = sock
        self.unsent = b""
        self._selector = selector
        self._on_ready = on_ready
        self._events = 0

    def receive(self) -> bytes | None:
        """Empty once the peer has closed, and None when nothing has arrived yet."""
        try:
            return self.socket.recv(_READ_BYTES)
        except BlockingIOError:
            return None
        except OSError:
            return b""

    def send(self, data: bytes = b"") -> None:
        self.unsent += data
        try:
            self.unsent = self.unsent[self.socket.send(self.unsent) :]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent = b""  # the peer has gone, and reading will say so

    def watch(self, reading: bool) -> None:
        events = (EVENT_READ if reading else 0) | (EVENT_WRITE if self.unsent else 0)
        if events != self._events:
            if self._events:
                self._selector.unregister(self.socket)
            if events:
                self._selector.register(self.socket, events, self._on_ready)
            self._events = events

    def close(self) -> None:
        self.unsent = b""
        self.watch(reading=False)
        self.socket.close()
        del self._on_ready  # it refers back to us


class Link:
    """A caller's connection and, from its first authenticated request, one to the daemon."""

    def __init__(self, forwarder: "Forwarder", sock: socket.socket) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._forwarder = forwarder
        self._gate = Gate(forwarder.token, forwarder.app)
        self._caller = Side(sock, forwarder.selector, self._on_caller)
        self._daemon: Side | None = None
        self._is_ending = False
        self._caller.watch(reading=True)

    def close(self) -> None:
        self._forwarder.unauthenticated.pop(self, None)
        self._end()
        self._gate.close()
        self._caller.close()

    def _on_caller(self, events: int) -> None:
        if events & EVENT_WRITE:
            self._caller.send()
        data = self._caller.receive() if events & EVENT_READ else None
        if data == b"":
            self.close()
            return
        if data and not self._is_ending:
            try:
                if request := self._gate.feed(data):
                    (self._daemon or self._connect()).send(request)
            except Rejected as rejected:
                self._end()
                self._caller.send(rejected.response())
        self._watch()

    def _on_daemon(self, events: int) -> None:
        assert self._daemon
        if events & EVENT_WRITE:
            self._daemon.send()
        data = self._daemon.receive() if events & EVENT_READ else None
        if data:
            self._caller.send(data)
            if events == EVENT_READ and not self._caller.unsent:
                return  # the path of every token
        elif data == b"":
            self._end()
        self._watch()

    def _connect(self) -> Side:
        self._forwarder.unauthenticated.pop(self, None)
        try:
            sock = private_socket.connect(self._forwarder.socket_path)
        except (BridgeError, OSError) as error:
            raise Rejected(503, "api_error", str(error)) from None
        self._daemon = Side(sock, self._forwarder.selector, self._on_daemon)
        return self._daemon

    def _end(self) -> None:
        self._is_ending = True
        if self._daemon:
            self._daemon.close()
            self._daemon = None

    def _watch(self) -> None:
        self._caller.watch(reading=not (self._daemon and self._daemon.unsent))
        if self._daemon:
            self._daemon.watch(reading=not self._caller.unsent)
        elif self._is_ending and not self._caller.unsent:
            # Closing with a request still unread would reset the connection, and the caller might lose our answer.
            with suppress(OSError):
                self._caller.socket.shutdown(socket.SHUT_WR)


class Forwarder:
    def __init__(self, listener: socket.socket, socket_path: str, token: bytes, app: bytes) -> None:
        self.socket_path = socket_path
        self.token = token
        self.app = app
        self.selector = selectors.DefaultSelector()
        self.unauthenticated: dict[Link, None] = {}  # oldest first
        self._listener = listener
        listener.setblocking(False)
        self.selector.register(listener, EVENT_READ, self._accept)

    def serve_until_exit(self, pid: int) -> None:
        self.selector.register(_exit_notifier(pid), EVENT_READ, lambda _: sys.exit())
        while True:
            ready = self.selector.select()
            registered = self.selector.get_map()
            for key, events in ready:
                if registered.get(key.fd) is key:  # an earlier callback may have changed it
                    key.data(events)

    def _accept(self, _events: int) -> None:
        try:
            self.unauthenticated[Link(self, self._listener.accept()[0])] = None
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:
            time.sleep(_SHORTAGE_SECONDS)  # out of descriptors; callers wait in the kernel's queue
        if len(self.unauthenticated) > _UNAUTHENTICATED_CONNECTIONS:
            next(iter(self.unauthenticated)).close()


def _exit_notifier(pid: int) -> int:
    """A file that becomes readable when the process exits. Raises ProcessLookupError if it already has."""
    # Not os.pidfd_open, which some builds of Python lack, conda's among them.
    fd: int = ctypes.CDLL(None, use_errno=True).syscall(_SYS_PIDFD_OPEN, pid, 0)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "pidfd_open failed")
    return fd


def main(pid: str, socket_path: str, app: str) -> None:
    tuning.allow_many_files()
    forwarder = Forwarder(socket.socket(fileno=0), socket_path, os.environ[TOKEN_VARIABLE].encode(), os.fsencode(app))
    with suppress(ProcessLookupError):
        forwarder.serve_until_exit(int(pid))


if __name__ == "__main__":
    main(*sys.argv[1:])
