"""One call through DSH."""

from functools import partial

from msgspec.structs import astuple

from provider_bridge.apis.history import in_slices, split_system
from provider_bridge.protocol import frames, limits, raw_json
from provider_bridge.protocol.failures import Refused, failed, over_limit
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps
from provider_bridge.sources import Feed
from provider_bridge.sources.dsh.attachment import Attachment, CallConnection
from provider_bridge.sources.dsh.normalizer import Normalizer
from provider_bridge.sources.dsh.replay import restore_blocks
from provider_bridge.sources.dsh.response_body import ResponseBody
from provider_bridge.wire.connection import Disconnected


def call_payload(request: RawRequest, revision: int) -> Steps[bytes]:
    # Some of DSH's adapters turn a system message into a user's, so the prompt goes in its own field.
    system, conversation = split_system(request)
    fields = dict(zip(request.__struct_encode_fields__, astuple(request), strict=True))
    fields |= {"revision": revision, "takesBody": True, "system": system, "messages": None, "instanceId": None}
    slices = (list(map(restore_blocks, messages)) for messages in in_slices(conversation))
    return raw_json.with_messages({k: v for k, v in fields.items() if v not in (None, [])}, slices)


class DshStream:
    _feed: Feed

    def __init__(self, dsh: Attachment, call: CallConnection, request: RawRequest, payload: bytes) -> None:
        self._dsh = dsh
        self._call = call
        self._connection = call.connection
        self._payload = payload
        self.reply = ReplyWriter()
        self._frames = frames.FrameReader()
        self._normalizer = Normalizer(self.reply)
        self._body = ResponseBody(self.reply, request)

    async def start(self, feed: Feed) -> None:
        self._feed = feed
        self._call.on_drop = lambda: feed(b"")
        self._connection.send_both(frames.header(frames.GENERATE, len(self._payload)), self._payload)
        self._payload = b""
        try:
            await self._connection.drain()
        except Disconnected:
            self._call.drop()
        self.resume()

    def pause(self) -> None:
        self._connection.unwatch()

    def resume(self) -> None:
        if not self._call.dropped.is_set():
            self._connection.watch(self._on_readable)

    def close(self) -> None:
        self._call.on_drop = None
        self._connection.unwatch()
        if self.reply.finish and not self._frames.buffered:
            self._dsh.give_back(self._call)
        else:
            self._call.drop()  # closing the connection makes the plugin abort the call

    def _on_readable(self, _events: int) -> None:
        if (data := self._connection.receive_now()) is not None:
            self._connection.pump.soon(partial(self._feed, data))

    def decode(self, data: bytes) -> None:
        if not data:
            raise failed("TRANSPORT", "DSH went away during the call.")
        self._frames.feed(data)
        try:
            while not self.reply.finish and (frame := self._frames.next()):
                kind, payload = frame
                if kind == frames.BODY:
                    self._body.feed(bytes(payload))
                elif self._body.has_begun:
                    self._body.end(payload)
                else:
                    self._normalizer.feed(payload)
        except Refused:
            raise over_limit("A chunk of the reply", limits.CHUNK_BYTES) from None
