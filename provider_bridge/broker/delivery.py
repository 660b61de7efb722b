"""Getting a reply to its caller, however slowly that reads.

While the socket is full the reply stays in its buffer, where it is compact, so that the provider can finish.
"""

import math
from typing import Any, Protocol

from provider_bridge.broker.admission import Lease
from provider_bridge.protocol import limits
from provider_bridge.protocol.chunks import Finish
from provider_bridge.protocol.failures import over_limit
from provider_bridge.protocol.reply_buffer import ReplyBuffer
from provider_bridge.wire.connection import Connection


class Responder(Protocol):
    """Encodes one reply in the caller's API. Each method returns the bytes to send, so it chooses when to answer."""

    def begin(self, reply: Any) -> bytes:
        """The provider is about to be called, and will write to `reply`."""

    def flush(self) -> bytes:
        """Take what the reply holds."""

    def keep_alive(self) -> bytes:
        """The provider has answered, but there has been nothing to send for a while."""

    def end(self, finish: Finish) -> bytes:
        """Comes without `begin` if the call failed before then."""


class Delivery:
    reply: ReplyBuffer | None = None
    is_over_limit = False

    def __init__(self, caller: Connection, responder: Responder, lease: Lease) -> None:
        self.caller = caller
        self._responder = responder
        self._lease = lease
        self._output = b""
        self._size = 0
        self._size_at_keep_alive = 0

    def begin(self, reply: ReplyBuffer) -> None:
        self.reply = reply
        if opening := self._responder.begin(reply):
            self.caller.send(opening)

    def collect(self) -> None:
        """Encode what the reply holds, or only count it while the caller is behind. Raises CallFailed."""
        if self.caller.backlog:
            self._count_backlog()
            self._check_size()
        else:
            self.encode()

    def encode(self) -> None:
        if self.reply:
            output = self._responder.flush()
            self._size += len(output)
            self._check_size()
            self._output += output

    def send(self) -> None:
        if self._output:
            self.caller.send(self._output)
            self._output = b""
            if self.caller.backlog:
                self._count_backlog()

    def keep_alive(self) -> None:
        """Send the API's ping, if nothing was sent since the last time."""
        if self._size == self._size_at_keep_alive and not self.caller.backlog:
            self.caller.send(self._responder.keep_alive())
        self._size_at_keep_alive = self._size

    async def drain(self) -> None:
        """Wait until the socket has taken what was sent. Raises Stalled only past the limits on backlog."""
        await self.caller.drain(limits.STALL_SECONDS if self.is_over_limit else math.inf)
        self._lease.cover_backlog(0)
        self.is_over_limit = False

    def end(self, finish: Finish) -> None:
        self._lease.release_request()
        self._output += self._responder.end(finish)
        self.send()

    def _check_size(self) -> None:
        most = limits.REPLY_BYTES - limits.ROOM_FOR_FINISH
        if self._size > most or (self.reply and self.reply.size > most):
            raise over_limit("The reply", limits.REPLY_BYTES)

    def _count_backlog(self) -> None:
        size = sum(map(len, self.caller.backlog)) + (self.reply.backlog() if self.reply else 0)
        self.is_over_limit = not self._lease.cover_backlog(size)
