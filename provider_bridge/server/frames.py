"""The framed protocol, which the Python client and the `dsh-native` adapter speak."""

from functools import partial
from typing import NoReturn

import msgspec
import trio

from provider_bridge.broker.admission import Lease
from provider_bridge.broker.broker import Broker
from provider_bridge.protocol import frames
from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.parsing import parse
from provider_bridge.server.native import NO_FIELDS, NativeResponder, parse_request
from provider_bridge.usage.callers import app_of
from provider_bridge.wire.connection import Connection, Disconnected
from provider_bridge.wire.frame_stream import FrameStream
from provider_bridge.wire.turns import give_way, in_turns

_CATALOG_QUERY = msgspec.json.Decoder(frames.CatalogQuery)


class FrameServer:
    def __init__(self, broker: Broker, connection: Connection, first: bytes) -> None:
        self._broker = broker
        self._connection = connection
        self._frames = FrameStream(connection, first)

    async def serve(self) -> None:
        try:
            hello = await self._frames.receive_hello()
            self._connection.app = app_of(hello.app, self._connection.peer_pid)
            self._connection.send(frames.HELLO_FRAME)
            while True:
                await self._serve_one()
                await give_way()
        except Refused as refusal:  # the rest of the bytes cannot be trusted to start a frame
            await self._frames.refuse_and_end(refusal)

    async def _serve_one(self) -> None:
        with Lease(self._broker.memory) as lease:
            kind, payload = await self._frames.receive(lease.cover)
            try:
                if kind == frames.GENERATE:
                    request = await in_turns(parse_request(payload))
                    del payload
                    await self._broker.wait_until_ready(request)
                    accepted = frames.record_frame(frames.ACCEPTED, frames.Accepted(self._broker.catalog().instance_id))
                    responder = NativeResponder(accepted, partial(frames.frame, frames.CHUNKS), b"")
                    await self._broker.generate(request, lease, self._connection, responder)
                else:
                    await self._answer(kind, payload)
            except Refused as refusal:
                self._connection.send(frames.record_frame(frames.ERROR, frames.Error.of(refusal)))
        await self._connection.drain()

    async def _answer(self, kind: bytes, payload: bytearray) -> None:
        if kind == frames.CATALOG:
            if (await in_turns(parse(_CATALOG_QUERY, payload))).watch:
                await self._follow_catalog()
            self._connection.send(frames.frame(frames.CATALOG, self._broker.catalog().whole))
        elif kind in (frames.HEALTH, frames.RELOAD, frames.SWITCH):
            await in_turns(parse(NO_FIELDS, payload))
            if kind == frames.RELOAD:
                self._broker.live_settings.reload()
            elif kind == frames.SWITCH:
                self._broker.live_settings.read_switch()
            else:  # so that `doctor`, run right after its own advice, sees the fix
                await self._broker.live_settings.wait_for_key_file()
            self._connection.send(frames.record_frame(frames.HEALTH, self._broker.health()))
        else:
            raise Refused(404, "UNKNOWN_OPERATION", "The frame's kind must be C, G, S, R or X.")

    async def _follow_catalog(self) -> NoReturn:
        """Send the catalog now and after each change, until the caller leaves or is refused."""
        with trio.CancelScope() as scope:
            self._connection.watch_for_close(scope.cancel)
            try:
                while True:
                    listing = self._broker.catalog()
                    self._connection.send(frames.frame(frames.CATALOG, listing.whole))
                    await self._connection.drain()
                    await listing.outdated.wait()
            finally:
                self._connection.unwatch()
        raise Disconnected
