"""The demo's stand-in for a model: it repeats the prompt, a word at a time."""

import re

import msgspec
import trio

from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.health import Service
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest, text_of
from provider_bridge.sources import Feed, Provider, UpstreamStream

MODEL = Model("demo", "echo", "Echo (repeats the prompt; not a language model)", "Demo")

_PACED_WORDS = 40
_WORD_SECONDS = 0.03


class Echo(Provider):
    """Both the source and its only provider."""

    def __init__(self, nursery: trio.Nursery) -> None:
        super().__init__(MODEL.provider_id, [MODEL], revision=None)
        self._nursery = nursery

    def providers(self) -> list[Provider]:
        return [self]

    def services(self) -> list[Service]:
        return []

    async def prepare(self, request: RawRequest) -> UpstreamStream:
        prompt = msgspec.json.decode(text_of(request.messages[-1].content), type=str)
        return _Echoing(f"[echo] {prompt}", self._nursery)


class _Echoing:
    def __init__(self, text: str, nursery: trio.Nursery) -> None:
        self._words = re.split(r"(?<=\s)(?=\S)", text, maxsplit=_PACED_WORDS)
        self.reply = ReplyWriter()
        self._block = self.reply.open("text")
        self._nursery = nursery
        self._scope = trio.CancelScope()

    async def start(self, feed: Feed) -> None:
        self._nursery.start_soon(self._speak, feed)

    async def _speak(self, feed: Feed) -> None:
        with self._scope:
            for word in self._words:
                feed(word.encode())
                await trio.sleep(_WORD_SECONDS)
            feed(b"")

    def decode(self, data: bytes) -> None:
        if data:
            self.reply.append(self._block, data.decode())
        else:
            self.reply.end("stop")

    def pause(self) -> None:
        """The reply is no longer than the request, so there is nothing to hold back."""

    def resume(self) -> None:
        pass

    def close(self) -> None:
        self._scope.cancel()
