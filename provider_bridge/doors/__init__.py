"""The two protocols on the public socket. A door turns bytes into a checked request, and wraps the reply."""

from provider_bridge.broker.broker import Broker
from provider_bridge.doors.framed import FramedDoor
from provider_bridge.doors.http import HttpDoor
from provider_bridge.wire.connection import Connection


async def serve(broker: Broker, connection: Connection) -> None:
    first = await connection.receive()
    door = HttpDoor if first[:1].isalpha() else FramedDoor  # a frame's first byte is never a letter
    await door(broker, connection, first).serve()
