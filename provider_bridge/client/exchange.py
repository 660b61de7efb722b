"""One request and its answer, with no I/O. The two clients only move its bytes."""

from typing import Generic, TypeVar

import msgspec

from provider_bridge.client.conversation import Reply, new_message_id
from provider_bridge.errors import BridgeError, DaemonUnavailable
from provider_bridge.protocol import frames, limits
from provider_bridge.protocol.assembling import Assembler
from provider_bridge.protocol.chunks import Chunk, Finish, Usage, UsageReport
from provider_bridge.protocol.failures import CallFailed, malformed, too_large
from provider_bridge.protocol.records import ABSENT, encode
from provider_bridge.protocol.requests import FromModel, Message, Request

T = TypeVar("T")

READ_BYTES = 120 * 1024
ANSWER_SECONDS = 10  # the catalog and health never wait long, so this much silence means a stuck daemon

_decode_chunks = msgspec.json.Decoder(Chunk).decode_lines


def stuck() -> DaemonUnavailable:
    return DaemonUnavailable(f"The daemon did not answer within {ANSWER_SECONDS} s.")


def encode_request(part: object) -> bytes:
    """A request, or a part of one."""
    try:
        encoded = encode(part)
    except UnicodeEncodeError:
        raise malformed("The request holds a lone surrogate, which is not text.") from None
    if len(encoded) > limits.REQUEST_BYTES:
        raise too_large("The request", limits.REQUEST_BYTES)
    return encoded


class Exchange:
    def __init__(self, kind: bytes, payload: bytes) -> None:
        self.request = frames.frame(kind, payload)
        self.is_answered = False
        self._reader = frames.FrameReader()
        self._is_greeted = False

    def receive(self, data: bytes) -> None:
        """Take the result of a read, which is empty if the connection is closed or broken."""
        if not data:
            raise DaemonUnavailable("The daemon went away before it had answered.")
        if not self._is_greeted and data.startswith(b"HTTP/"):
            raise DaemonUnavailable("What listens on the socket is not provider-bridge: it speaks only HTTP.")
        self._is_greeted = True
        self._reader.feed(data)
        while frame := self._reader.next():
            kind, payload = frame
            if kind == frames.ERROR:
                raise msgspec.json.decode(payload, type=frames.Error).refusal()
            if kind != frames.HELLO:
                self._take(kind, payload)

    def _take(self, kind: bytes, payload: bytearray) -> None:
        raise NotImplementedError


class Question(Exchange, Generic[T]):
    answer: T

    def __init__(self, kind: bytes, answer_type: type[T]) -> None:
        super().__init__(kind, b"{}")
        self._answer_type = answer_type

    def _take(self, kind: bytes, payload: bytearray) -> None:
        self.answer = msgspec.json.decode(payload, type=self._answer_type)
        self.is_answered = True


class Generation(Exchange):
    """It counts as answered once the daemon has accepted the call."""

    def __init__(self, request: Request[str]) -> None:
        super().__init__(frames.GENERATE, encode_request(request))
        self._provider, self._model = request.provider, request.model
        self._unread: list[Chunk] = []  # in reverse, for a cheap pop
        self._assembler = Assembler()
        self._usage: Usage | None = None
        self._finish: Finish | None = None

    @property
    def needs_bytes(self) -> bool:
        return not self._unread and not self._finish

    def next_chunk(self) -> Chunk | None:
        """None after the finish. An error finish is raised instead."""
        chunk = self._unread.pop() if self._unread else None
        if isinstance(chunk, UsageReport):
            self._usage = chunk.usage
        elif isinstance(chunk, Finish):
            self._finish = chunk
        if self._finish and self._finish.reason.failure:
            raise CallFailed(self._finish.reason.failure)
        return chunk

    def reply(self) -> Reply:
        if not self._finish:
            raise BridgeError("The reply is not complete until the stream has been read to its end.")
        blocks, finish = self._assembler.result(self._finish)
        source = FromModel(self._provider, self._model, finish.replay_state.copy() or ABSENT)
        return Reply(Message(new_message_id(), "assistant", [*blocks], source), finish.reason.kind, self._usage)

    def _take(self, kind: bytes, payload: bytearray) -> None:
        self.is_answered = True
        if kind == frames.CHUNKS:
            chunks = _decode_chunks(payload)
            self._assembler.add(chunks)
            self._unread[:0] = reversed(chunks)
