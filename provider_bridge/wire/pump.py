"""One task that serves every stream.

Waking a trio task for each token would cost more than all other work on it. So streams register plain callbacks
here, and a token goes from the provider's socket to the caller's without an await.
"""

import select
from collections.abc import Callable
from contextlib import suppress

import trio

READ = select.EPOLLIN
WRITE = select.EPOLLOUT
CLOSED = select.EPOLLRDHUP  # seen without reading what the peer sent before it closed

_CROWD = 8  # with this many busy streams, tokens wait to share a wake-up
_SHARED_WAKE_UP_SECONDS = 0.0038  # the system rounds a wait up to whole milliseconds, and it must stay under 5
_BUSY_SECONDS = 0.1


class Pump:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[int], None]] = {}
        self._last_ready: dict[int, float] = {}
        self._queue: list[Callable[[], None]] | None = None  # None between rounds

    def watch(self, fd: int, events: int, callback: Callable[[int], None]) -> None:
        """Call `callback(events)` whenever `fd` is ready. It must not block or raise."""
        (self._epoll.modify if fd in self._callbacks else self._epoll.register)(fd, events)
        self._callbacks[fd] = callback

    def unwatch(self, fd: int) -> None:
        if self._callbacks.pop(fd, None):
            with suppress(OSError):  # libcurl may have closed it already
                self._epoll.unregister(fd)
            self._last_ready.pop(fd, None)

    def soon(self, work: Callable[[], None]) -> None:
        """Do `work` when this round's earlier work is done, before any task runs.

        Many streams' tokens are then all read, all translated and all written in turn, which keeps the CPU's caches
        warm between the system calls.
        """
        if self._queue is None:
            work()
        else:
            self._queue.append(work)

    async def run(self) -> None:
        fileno = self._epoll.fileno()
        while True:
            await trio.lowlevel.wait_readable(fileno)
            while self._serve_ready(began := trio.current_time()) and self._is_crowded(began):
                await trio.sleep_until(began + _SHARED_WAKE_UP_SECONDS)

    def _serve_ready(self, now: float) -> bool:
        ready = self._epoll.poll(0, len(self._callbacks) + 1)
        self._queue = []
        for fd, events in ready:
            if callback := self._callbacks.get(fd):  # an earlier callback may have unwatched it
                self._last_ready[fd] = now
                callback(events)
        for work in self._queue:  # which may add to the queue
            work()
        self._queue = None
        return bool(ready)

    def _is_crowded(self, now: float) -> bool:
        if len(self._last_ready) >= _CROWD:
            self._last_ready = {fd: at for fd, at in self._last_ready.items() if now - at < _BUSY_SECONDS}
        return len(self._last_ready) >= _CROWD
