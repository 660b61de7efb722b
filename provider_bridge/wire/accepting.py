"""Accepts connections, from the daemon's own user only."""

import os
import socket
from collections.abc import Awaitable, Callable

import trio

from provider_bridge import journal, private_socket
from provider_bridge.errors import BridgeError
from provider_bridge.wire.connection import Connection, Disconnected
from provider_bridge.wire.ownership import Listener
from provider_bridge.wire.pump import Pump

Handler = Callable[[Connection], Awaitable[None]]

_SHORTAGE_SECONDS = 0.05
_CHECK_SECONDS = 1.5


async def accept_forever(listener: Listener, handler: Handler, pump: Pump, nursery: trio.Nursery) -> None:
    """Handlers run in `nursery`, so that they outlive the socket if it is deleted and has to be bound again."""
    while True:
        async with trio.open_nursery() as accepting:
            accepting.start_soon(_accept, listener.socket, handler, pump, nursery)
            while listener.is_in_place():
                await trio.sleep(_CHECK_SECONDS)
            accepting.cancel_scope.cancel()
        await _bind_again(listener)


async def _bind_again(listener: Listener) -> None:
    reported = None
    while True:
        try:
            listener.bind()
        except BridgeError as error:
            if str(error) != reported:
                journal.warning(f"cannot listen, and will keep trying: {error}")
            reported = str(error)
            await trio.sleep(_CHECK_SECONDS)
        else:
            journal.warning(f"{listener.path} had been removed; listening on it again")
            return


async def _accept(listener: socket.socket, handler: Handler, pump: Pump, nursery: trio.Nursery) -> None:
    in_shortage = False
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            fd, _ = listener._accept()  # type: ignore[attr-defined]  # `accept` takes four times as long
        except (BlockingIOError, ConnectionAbortedError):
            continue
        except OSError as error:
            # Out of descriptors or memory. Callers wait in the kernel's queue until some are free.
            if not in_shortage:
                journal.warning(f"cannot accept connections for now: {error.strerror}")
            in_shortage = True
            await trio.sleep(_SHORTAGE_SECONDS)
            continue
        in_shortage = False
        nursery.start_soon(
            _serve, socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, fd), handler, pump, name="connection"
        )


async def _serve(sock: socket.socket, handler: Handler, pump: Pump) -> None:
    pid, uid = private_socket.peer_of(sock)
    connection = Connection(sock, pump, pid)
    try:
        if uid == os.geteuid():
            await handler(connection)
        else:
            journal.warning("dropped a connection from another user")
    except Disconnected:
        pass
    except Exception as error:
        journal.bug(error)
    finally:
        connection.close()
