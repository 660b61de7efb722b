"""Accepting connections, from our own user only."""

import socket
from collections.abc import Awaitable, Callable

import trio

from provider_bridge import journal, private_socket
from provider_bridge.wire.connection import Connection, Disconnected
from provider_bridge.wire.pump import Pump

Handler = Callable[[Connection], Awaitable[None]]

_SHORTAGE_SECONDS = 0.05


async def accept_forever(listener: socket.socket, handler: Handler, pump: Pump, nursery: trio.Nursery) -> None:
    """Handlers run in `nursery`, so that they can outlive this task."""
    in_shortage = False
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            sock, _ = listener.accept()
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
        nursery.start_soon(_serve, sock, handler, pump, name="connection")


async def _serve(sock: socket.socket, handler: Handler, pump: Pump) -> None:
    connection = Connection(sock, pump)
    try:
        if private_socket.peer_is_us(sock):
            await handler(connection)
        else:
            journal.warning("dropped a connection from another user")
    except Disconnected:
        pass
    except Exception as error:
        journal.bug(error)
    finally:
        connection.close()
