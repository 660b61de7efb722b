"""The client for scripts and threads."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self, TypeVar, Unpack

from provider_bridge.client.building import Options, Prompt, build_request
from provider_bridge.client.connecting import BaseClient
from provider_bridge.client.conversation import Reply
from provider_bridge.client.exchange import ANSWER_SECONDS, READ_BYTES, Exchange, Generation, Question, stuck
from provider_bridge.protocol import frames
from provider_bridge.protocol.catalog import Catalog, Model
from provider_bridge.protocol.chunks import Chunk, TextDelta
from provider_bridge.protocol.health import Health

T = TypeVar("T")


class BlockingStream:
    """The chunks of a reply."""

    def __init__(self, sock: socket.socket, generation: Generation) -> None:
        self._socket = sock
        self._generation = generation

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        while self._generation.needs_bytes:
            self._generation.receive(_receive(self._socket))
        if chunk := self._generation.next_chunk():
            return chunk
        raise StopIteration

    def text(self) -> Iterator[str]:
        return (chunk.text for chunk in self if isinstance(chunk, TextDelta))

    def reply(self) -> Reply:
        """Read whatever is left, and return the whole reply."""
        for _ in self:
            pass
        return self._generation.reply()


class BlockingClient(BaseClient):
    def catalog(self) -> Catalog:
        return self._ask(Question(frames.CATALOG, Catalog))

    def health(self) -> Health:
        return self._ask(Question(frames.HEALTH, Health))

    def reload(self) -> Health:
        """Have the daemon read its config file and keys now, and start listing its routes' models again."""
        return self._ask(Question(frames.RELOAD, Health))

    def read_switch(self) -> Health:
        """Have the daemon follow `enable` or `disable` now."""
        return self._ask(Question(frames.SWITCH, Health))

    @contextmanager
    def stream(self, prompt: Prompt, *, model: str | Model, **options: Unpack[Options]) -> Iterator[BlockingStream]:
        """Leaving the block cancels the call."""
        generation = Generation(build_request(prompt, model, options))
        with self._connection() as sock:
            self._send_and_wait(sock, generation)
            yield BlockingStream(sock, generation)

    def complete(self, prompt: Prompt, *, model: str | Model, **options: Unpack[Options]) -> Reply:
        with self.stream(prompt, model=model, **options) as stream:
            return stream.reply()

    def _ask(self, question: Question[T]) -> T:
        with self._connection() as sock:
            sock.settimeout(ANSWER_SECONDS)
            self._send_and_wait(sock, question)
        return question.answer

    def _send_and_wait(self, sock: socket.socket, exchange: Exchange) -> None:
        with suppress(ConnectionError):  # the answer says why
            sock.sendall(self._hello + exchange.request)
        while not exchange.is_answered:
            exchange.receive(_receive(sock))


def _receive(sock: socket.socket) -> bytes:
    try:
        return sock.recv(READ_BYTES)
    except ConnectionError:
        return b""
    except TimeoutError:
        raise stuck() from None
