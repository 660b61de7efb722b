"""The two protocols on the public socket. A server reads requests, hands them to the broker, and frames the reply."""

from provider_bridge.broker.broker import Broker
from provider_bridge.server.frames import FrameServer
from provider_bridge.server.http import HttpServer
from provider_bridge.wire.connection import Connection


async def serve(broker: Broker, connection: Connection) -> None:
    first = await connection.receive()
    server = HttpServer if first[:1].isalpha() else FrameServer  # a frame's first byte is never a letter
    await server(broker, connection, first).serve()
