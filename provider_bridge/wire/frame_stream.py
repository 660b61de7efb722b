"""Frames over an accepted connection, on the public socket and the DSH link alike."""

from collections.abc import Callable

import msgspec

from provider_bridge.protocol import frames
from provider_bridge.protocol.failures import Refused, malformed
from provider_bridge.protocol.parsing import parse
from provider_bridge.wire.connection import Connection
from provider_bridge.wire.turns import in_turns

_HELLO = msgspec.json.Decoder(frames.Hello)


class FrameStream:
    def __init__(self, connection: Connection, first: bytes = b"") -> None:
        self.connection = connection
        self.reader = frames.FrameReader()
        self.reader.feed(first)

    async def receive(
        self, on_progress: Callable[[int], None] | None = None, timeout: float | None = None
    ) -> tuple[bytes, bytearray]:
        while (frame := self.reader.next()) is None:
            self.reader.feed(await self.connection.receive(timeout))
            if on_progress:
                on_progress(self.reader.buffered)
        return frame

    async def receive_hello(self) -> frames.Hello:
        kind, payload = await self.receive(_check_hello_size)
        if kind != frames.HELLO:
            raise malformed("The first frame must be a hello with the protocol `version`.")
        hello = await in_turns(parse(_HELLO, payload))
        frames.check_version(hello)
        return hello

    async def refuse_and_end(self, refusal: Refused) -> None:
        await self.connection.send_last(frames.record_frame(frames.ERROR, frames.Error.of(refusal)))


def _check_hello_size(buffered: int) -> None:
    if buffered > 256 * 1024:  # more than a hello and the one read that ends it
        raise malformed("The first frame is too large to be a hello.")
