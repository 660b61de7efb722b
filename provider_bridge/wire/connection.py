"""An accepted connection. Each operation is tried at once, and awaits only if it would block."""

import socket
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from provider_bridge.protocol import limits
from provider_bridge.wire.pump import CLOSED, READ, Pump
from provider_bridge.wire.turns import give_way

_READ_BYTES = 256 * 1024  # all that a Unix socket holds
_READS_A_TURN = 16
_LINGER_SECONDS = 5.0
_NO_FD = -1
_NOW, _PEEK_NOW = int(socket.MSG_DONTWAIT), int(socket.MSG_DONTWAIT | socket.MSG_PEEK)


class Disconnected(Exception):
    """The peer is gone."""


class Stalled(Disconnected):
    """The peer made no progress for too long."""


class Connection:
    def __init__(self, sock: socket.socket, pump: Pump, peer_pid: int = 0) -> None:
        self._socket = sock
        self._fd = sock.fileno()
        self.pump = pump
        self.app: str | None = None  # whose usage its present request is
        self.peer_pid = peer_pid  # 0 if it is unknown, as for a process in another container
        self._reads = 0
        self._is_waiting = False
        self.backlog: deque[memoryview] = deque()

    def receive_now(self) -> bytes | None:
        """What has arrived: None for nothing yet, and no bytes once the peer has closed."""
        try:
            return self._socket.recv(_READ_BYTES, _NOW)
        except BlockingIOError:
            return None
        except OSError:
            return b""

    async def receive(self, timeout: float | None = None) -> bytes:
        self._reads += 1
        if self._reads % _READS_A_TURN == 0:
            await give_way()
        is_late = False
        while (received := self.receive_now()) is None:
            if is_late:  # only after one more try, since it may be the daemon that was suspended
                raise Stalled
            is_late = not await self._wait(trio.lowlevel.wait_readable, timeout)
        if not received:
            raise Disconnected
        return received

    def send(self, data: bytes) -> None:
        """Write what the kernel will take. The rest joins the backlog, and a failure shows in `drain`."""
        try:
            sent = 0 if self.backlog else self._socket.send(data, _NOW)
        except OSError:
            sent = 0
        if sent < len(data):
            self.backlog.append(memoryview(data)[sent:])

    def send_both(self, head: bytes, body: bytes) -> None:
        """A small body shares a write with its head. A large one is not worth copying for that."""
        for data in (head + body,) if len(body) < _READ_BYTES else (head, body):
            self.send(data)

    async def drain(self, timeout: float | None = None) -> None:
        """`timeout` is for any progress at all."""
        is_late = False
        while self.backlog:
            try:
                sent = self._socket.send(self.backlog[0], _NOW)
            except BlockingIOError:
                if is_late:
                    raise Stalled from None
                # A socket is "writable" only once it is mostly empty, so a slow reader's progress shows in a send.
                is_late = not await self._wait(trio.lowlevel.wait_writable, timeout)
                continue
            except OSError:
                raise Disconnected from None
            is_late = False
            if rest := self.backlog.popleft()[sent:]:
                self.backlog.appendleft(rest)

    async def send_last(self, data: bytes) -> None:
        """Refuse a peer that may still be sending. Closing on it at once would lose it the refusal."""
        self.send(data)
        await self.drain()
        with trio.move_on_after(_LINGER_SECONDS), suppress(OSError, Disconnected):
            self._socket.shutdown(socket.SHUT_WR)
            while True:
                await self.receive()

    def watch(self, on_readable: Callable[[int], None]) -> None:
        self.pump.watch(self._fd, READ, on_readable)

    def unwatch(self) -> None:
        self.pump.unwatch(self._fd)

    def watch_for_close(self, on_close: Callable[[], None]) -> None:
        def on_event(_events: int) -> None:
            self.unwatch()
            on_close()

        self.pump.watch(self._fd, CLOSED, on_event)

    def has_closed(self) -> bool:
        try:
            return not self._socket.recv(1, _PEEK_NOW)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def close(self) -> None:
        if self._fd != _NO_FD:
            self.unwatch()
            if self._is_waiting:
                self._stop_waiting()
            self._socket.close()
            self._fd = _NO_FD  # the number may soon be another connection's

    async def _wait(self, until_ready: Callable[[int], Awaitable[None]], timeout: float | None) -> bool:
        self._is_waiting = True
        self.pump.timers.set(self._stop_waiting, trio.current_time() + (timeout or limits.STALL_SECONDS))
        try:
            await until_ready(self._fd)
        except trio.ClosedResourceError:
            return False
        finally:
            self._is_waiting = False
            self.pump.timers.clear(self._stop_waiting)
        return True

    def _stop_waiting(self) -> None:
        if self._fd != _NO_FD:
            trio.lowlevel.notify_closing(self._fd)
