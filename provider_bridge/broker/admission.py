"""How much the daemon takes on: calls for each provider, and the bytes of requests and of unread replies."""

from collections import Counter
from collections.abc import Callable
from typing import Self

import trio

from provider_bridge import tuning
from provider_bridge.protocol import limits
from provider_bridge.protocol.failures import busy

_ONE_PROVIDERS_SHARE = 3 / 4  # so that one which hangs does not shut out the others
_LARGE_BYTES = 4 * limits.MIB
_ALWAYS_ADMITTED_BYTES = 4096  # so that the catalog and health answer under any load


class Limiter:
    """One provider's running calls, and the queue of those that wait."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._running = 0
        self._queue = trio.lowlevel.ParkingLot()

    def resize(self, size: int) -> None:
        self._size = size
        self._admit()

    def enter_if_free(self) -> bool:
        if is_free := self._running < self._size:
            self._running += 1
        return is_free

    async def wait_in_queue(self) -> None:
        if len(self._queue) >= limits.WAITING_CALLS:
            raise busy(f"The provider is at its limit, and {limits.WAITING_CALLS} calls are already waiting for it.")
        await self._queue.park()

    def leave(self) -> None:
        self._running -= 1
        self._admit()

    def _admit(self) -> None:
        if self._queue:
            self._running += len(self._queue.unpark(count=max(self._size - self._running, 0)))


class MemoryLimit:
    def __init__(self) -> None:
        self.held = 0
        self.held_for = Counter[str]()  # by provider
        self.backlog = 0
        self.on_large_release: Callable[[], None] = lambda: None


class Lease:
    """One call's share of the memory. It counts bytes received, so that merely declaring a size reserves nothing."""

    def __init__(self, memory: MemoryLimit) -> None:
        self._memory = memory
        self.request_bytes = 0
        self._backlog = 0
        self._provider: str | None = None

    def cover(self, size: int) -> None:
        held = self._memory.held - self.request_bytes + size
        if held > limits.HELD_REQUEST_BYTES and size > _ALWAYS_ADMITTED_BYTES:
            self.cover(0)
            limit = limits.HELD_REQUEST_BYTES // limits.MIB
            raise busy(f"The requests held at once are over the limit of {limit} MiB.")
        if self.request_bytes <= _LARGE_BYTES < size < held:
            tuning.return_freed_memory()  # its buffer has outgrown the heap, and left a hole among the others'
        self._memory.held, self.request_bytes = held, size

    def charge_to(self, provider: str) -> None:
        share = int(limits.HELD_REQUEST_BYTES * _ONE_PROVIDERS_SHARE)
        if self._memory.held_for[provider] + self.request_bytes > share and self.request_bytes > _ALWAYS_ADMITTED_BYTES:
            raise busy(f"The requests held for this provider are over the limit of {share // limits.MIB} MiB.")
        self._provider = provider
        self._memory.held_for[provider] += self.request_bytes

    def release_request(self) -> None:
        if self._memory.held > _LARGE_BYTES:
            self._memory.on_large_release()
        self._memory.held -= self.request_bytes
        if self._provider:
            self._memory.held_for[self._provider] -= self.request_bytes
        self.request_bytes = 0

    def cover_backlog(self, size: int) -> bool:
        """Count the part of the reply that the caller has yet to read. False past a limit."""
        self._memory.backlog += size - self._backlog
        self._backlog = size
        return size <= limits.BACKLOG_BYTES and (not size or self._memory.backlog <= limits.ALL_BACKLOG_BYTES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.request_bytes:
            self.release_request()
        self._memory.backlog -= self._backlog
