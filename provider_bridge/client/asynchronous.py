"""The client for asyncio and trio."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self, TypeVar, Unpack

import anyio
import anyio.lowlevel

from provider_bridge.client.building import Options, Prompt, build_request
from provider_bridge.client.connecting import BaseClient
from provider_bridge.client.conversation import Reply
from provider_bridge.client.exchange import ANSWER_SECONDS, READ_BYTES, Exchange, Generation, Question, stuck
from provider_bridge.protocol import frames
from provider_bridge.protocol.catalog import Catalog, Model
from provider_bridge.protocol.chunks import Chunk, TextDelta
from provider_bridge.protocol.health import Health

T = TypeVar("T")


class Stream:
    """The chunks of a reply."""

    def __init__(self, sock: socket.socket, generation: Generation) -> None:
        self._socket = sock
        self._generation = generation

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        while self._generation.needs_bytes:
            self._generation.receive(await _receive(self._socket))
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


class Client(BaseClient):
    async def catalog(self) -> Catalog:
        return await self._ask(Question(frames.CATALOG, Catalog))

    async def health(self) -> Health:
        return await self._ask(Question(frames.HEALTH, Health))

    @asynccontextmanager
    async def stream(self, prompt: Prompt, *, model: str | Model, **options: Unpack[Options]) -> AsyncIterator[Stream]:
        """Leaving the block, or cancelling the task, cancels the call."""
        generation = Generation(build_request(prompt, model, options))
        async with self._answered(generation) as sock:
            yield Stream(sock, generation)

    async def complete(self, prompt: Prompt, *, model: str | Model, **options: Unpack[Options]) -> Reply:
        async with self.stream(prompt, model=model, **options) as stream:
            return await stream.reply()

    async def _ask(self, question: Question[T]) -> T:
        with anyio.move_on_after(ANSWER_SECONDS):
            async with self._answered(question):
                return question.answer
        raise stuck()

    @asynccontextmanager
    async def _answered(self, exchange: Exchange) -> AsyncIterator[socket.socket]:
        with self._connection() as sock:  # connecting to a Unix socket does not wait for the other side
            sock.setblocking(False)
            with suppress(ConnectionError):  # the answer says why
                await _send(sock, memoryview(self._hello + exchange.request))
            while not exchange.is_answered:
                exchange.receive(await _receive(sock))
            yield sock


async def _send(sock: socket.socket, data: memoryview) -> None:
    await anyio.lowlevel.checkpoint_if_cancelled()
    while data:
        try:
            data = data[sock.send(data) :]
        except BlockingIOError:
            await anyio.wait_writable(sock)


async def _receive(sock: socket.socket) -> bytes:
    while True:
        await anyio.wait_readable(sock)
        try:
            return sock.recv(READ_BYTES)
        except BlockingIOError:
            continue
        except ConnectionError:
            return b""
