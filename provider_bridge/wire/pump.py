"""One task that serves every stream.

Waking a trio task for each token would cost more than all other work on it. So streams register plain callbacks
here, and a token goes from the provider's socket to the caller's without an await.
"""

import math
import select
from collections.abc import Callable

import trio

from provider_bridge.wire.timers import Timers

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
        self.timers = Timers()
        self._busy: dict[int, int] = {}  # the descriptors that were ready since `_counted_from`
        self._busy_before = 0
        self._counted_from = -math.inf
        self._queue: list[Callable[[], None]] | None = None  # None between rounds

    def watch(self, fd: int, events: int, callback: Callable[[int], None]) -> None:
        """Call `callback(events)` whenever `fd` is ready. It must not block or raise."""
        (self._epoll.modify if fd in self._callbacks else self._epoll.register)(fd, events)
        self._callbacks[fd] = callback

    def unwatch(self, fd: int) -> None:
        if self._callbacks.pop(fd, None):
            self._busy.pop(fd, None)
            try:  # noqa: SIM105 (three times a call)
                self._epoll.unregister(fd)
            except OSError:
                pass  # libcurl has closed it already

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
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.timers.run)
            while True:
                await trio.lowlevel.wait_readable(fileno)
                while self._serve_ready(began := trio.current_time()) and self._is_crowded():
                    await trio.sleep_until(began + _SHARED_WAKE_UP_SECONDS)

    def _serve_ready(self, now: float) -> bool:
        ready = self._epoll.poll(0, len(self._callbacks) + 1)
        if (age := now - self._counted_from) > _BUSY_SECONDS:
            self._busy_before = len(self._busy) if age < 2 * _BUSY_SECONDS else 0
            self._busy, self._counted_from = {}, now
        self._busy.update(ready)
        self._queue = []
        for fd, events in ready:
            if callback := self._callbacks.get(fd):  # an earlier callback may have unwatched it
                callback(events)
        for work in self._queue:  # which may add to the queue
            work()
        self._queue = None
        return bool(ready)

    def _is_crowded(self) -> bool:
        return len(self._busy) >= _CROWD or (self._busy_before >= _CROWD and len(self._callbacks) >= _CROWD)
