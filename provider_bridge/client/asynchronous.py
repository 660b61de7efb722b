"""The client for trio."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self, TypeVar, Unpack

import trio

from provider_bridge import private_socket
from provider_bridge.client.conversation import Options, Prompt, Reply, build_request
from provider_bridge.client.exchange import ANSWER_SECONDS, READ_BYTES, Exchange, Generation, Question, stuck
from provider_bridge.client.locating import socket_or_default
from provider_bridge.protocol import frames
from provider_bridge.protocol.catalog import Catalog, Model
from provider_bridge.protocol.chunks import Chunk, TextDelta
from provider_bridge.protocol.health import Health

T = TypeVar("T")


class Stream:
    """The chunks of a reply."""

    def __init__(self, connection: trio.SocketStream, generation: Generation) -> None:
        self._connection = connection
        self._generation = generation

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        while self._generation.needs_bytes:
            self._generation.receive(await _receive(self._connection))
        if chunk := self._generation.next_chunk():
            return chunk
        raise StopAsyncIteration

    def text(self) -> AsyncIterator[str]:
        return _Text(self)

    async def reply(self) -> Reply:
        """Read whatever is left, and return the whole reply."""
        async for _ in self:
            pass
        return self._generation.reply()


class _Text(AsyncIterator[str]):
    """Not a generator, which trio would warn about when a loop leaves it early."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    async def __anext__(self) -> str:
        while not isinstance(chunk := await anext(self._stream), TextDelta):
            pass
        return chunk.text


class Client:
    """Each call has its own connection, so tasks can share a client and it needs no closing."""

    def __init__(self, socket_path: str | os.PathLike[str] | None = None) -> None:
        self.socket_path = socket_or_default(socket_path)

    async def catalog(self) -> Catalog:
        return await self._ask(Question(frames.CATALOG, Catalog))

    async def health(self) -> Health:
        return await self._ask(Question(frames.HEALTH, Health))

    @asynccontextmanager
    async def stream(self, prompt: Prompt, *, model: str | Model, **options: Unpack[Options]) -> AsyncIterator[Stream]:
        """Leaving the block cancels the call."""
        generation = Generation(build_request(prompt, model, options))
        async with self._answered(generation) as connection:
            yield Stream(connection, generation)

    async def complete(self, prompt: Prompt, *, model: str | Model, **options: Unpack[Options]) -> Reply:
        async with self.stream(prompt, model=model, **options) as stream:
            return await stream.reply()

    async def _ask(self, question: Question[T]) -> T:
        with trio.move_on_after(ANSWER_SECONDS):
            async with self._answered(question):
                return question.answer
        raise stuck()

    @asynccontextmanager
    async def _answered(self, exchange: Exchange) -> AsyncIterator[trio.SocketStream]:
        # Connecting to a Unix socket does not wait for the other side.
        with trio.socket.from_stdlib_socket(private_socket.connect(self.socket_path)) as sock:
            connection = trio.SocketStream(sock)
            with suppress(trio.BrokenResourceError):  # the answer says why
                await connection.send_all(exchange.request)
            while not exchange.is_answered:
                exchange.receive(await _receive(connection))
            yield connection


async def _receive(connection: trio.SocketStream) -> bytes:
    try:
        return await connection.receive_some(READ_BYTES)
    except trio.BrokenResourceError:
        return b""
