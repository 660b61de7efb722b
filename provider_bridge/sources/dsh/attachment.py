"""One attached DSH: its control connection, and the spare connections that calls take."""

import re
from collections.abc import Callable

import trio

from provider_bridge.protocol import frames
from provider_bridge.protocol.failures import Refused
from provider_bridge.wire.connection import Connection

_SPARE_SECONDS = 5
_IDLE_SPARES = 32
_SPARE_WANTED = frames.frame(frames.SPARE_WANTED, b"{}")


class CallConnection:
    """A connection that carries one call at a time."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.dropped = trio.Event()
        self.on_drop: Callable[[], None] | None = None

    def drop(self) -> None:
        if self.on_drop:
            self.on_drop()
        self.connection.close()
        self.dropped.set()


class Attachment:
    def __init__(self, control: Connection, hello: frames.Hello) -> None:
        self.boot = hello.boot
        self.software = hello.software
        stated = re.match(r"bundle ([^,\s]+)", hello.software)
        self.bundle_version = stated[1] if stated else None
        self.is_responsive = True
        self._control = control
        self._connections: set[CallConnection] = set()
        self._spares_in, self._spares = trio.open_memory_channel[CallConnection](_IDLE_SPARES)

    async def hold(self, connection: Connection) -> None:
        """Keep a new connection for calls until it is dropped."""
        spare = CallConnection(connection)
        self._connections.add(spare)
        self.give_back(spare)
        try:
            await spare.dropped.wait()
        finally:
            self._connections.discard(spare)

    async def take(self) -> CallConnection:
        deadline = trio.current_time() + _SPARE_SECONDS
        try:
            while (spare := await self._next_spare(deadline)).connection.has_closed():
                spare.drop()
        except trio.EndOfChannel:
            raise Refused(502, "DSH_UNAVAILABLE", "DSH went away before it took the call.") from None
        return spare

    def give_back(self, spare: CallConnection) -> None:
        try:
            self._spares_in.send_nowait(spare)
        except (trio.WouldBlock, trio.ClosedResourceError):  # there are enough spares, or DSH has gone
            spare.drop()

    def detach(self) -> None:
        self._spares_in.close()
        for connection in self._connections:
            connection.drop()

    async def _next_spare(self, deadline: float) -> CallConnection:
        try:
            return self._spares.receive_nowait()
        except trio.WouldBlock:
            self._control.send(_SPARE_WANTED)
        with trio.move_on_at(deadline):
            return await self._spares.receive()
        raise Refused(502, "DSH_UNAVAILABLE", f"DSH did not take the call within {_SPARE_SECONDS} s.")
