"""The two protocols on the public socket. A door turns bytes into a checked request, and wraps the reply."""

from provider_bridge.broker.broker import Broker
from provider_bridge.server.frames import FrameServer
from provider_bridge.server.http import HttpServer
from provider_bridge.wire.connection import Connection


async def serve(broker: Broker, connection: Connection) -> None:
    first = await connection.receive()
    door = HttpServer if first[:1].isalpha() else FrameServer  # a frame's first byte is never a letter
    await door(broker, connection, first).serve()
