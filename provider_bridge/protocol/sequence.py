"""Puts a reply's blocks one after another, for APIs in which one must close before the next opens.

Text and reasoning make way for any other block, and go on later as a new one. A tool call cannot, so other blocks wait
until its arguments are whole.
"""

from collections.abc import Iterator
from typing import Protocol

from provider_bridge.protocol.arguments import ArgumentsEnd, are_same
from provider_bridge.protocol.blocks import Reasoning, ReplyBlock, Text, ToolCall
from provider_bridge.protocol.chunks import (
    BlockEnd,
    BlockStart,
    BlockType,
    Chunk,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
)
from provider_bridge.protocol.failures import failed


class BlockEncoder(Protocol):
    def open_block(self, block: ReplyBlock) -> bytes:
        """It is empty so far, but a tool call has its id and name."""

    def delta(self, text: str) -> bytes: ...

    def close_block(self, block: ReplyBlock, is_complete: bool) -> bytes:
        """The output limit may have cut the last block off."""


class _Block:
    def __init__(self, block_type: BlockType) -> None:
        self.type = block_type
        self.call_id = self.name = ""
        self.unsent: list[str] = []
        self.sent = bytearray()
        self.is_closed = False  # only a tool call stays so
        self._end = ArgumentsEnd()

    def has_whole_arguments(self) -> bool:
        return self.type == "tool-call" and self._end.is_reached(self.sent)

    def can_make_way(self) -> bool:
        return self.type != "tool-call" or self.has_whole_arguments()

    def holding(self, text: str) -> ReplyBlock:
        if self.type == "tool-call":
            return ToolCall(self.call_id, self.name, text)
        return Text(text) if self.type == "text" else Reasoning(text)


class Sequence:
    def __init__(self, encoder: BlockEncoder) -> None:
        self._encoder = encoder
        self._blocks: dict[int, _Block] = {}
        self._open: _Block | None = None
        self._waiting: dict[_Block, None] = {}  # in order
        self._ended: set[_Block] = set()

    def feed(self, chunks: list[Chunk], is_cut_off: bool = False) -> bytes:
        """With `is_cut_off`, these are the last chunks of a reply that met its output limit."""
        output: list[bytes] = []
        for chunk in chunks:
            if isinstance(chunk, (TextDelta, ReasoningDelta)):
                output += self._add(self._blocks[chunk.index], chunk.text)
            elif type(chunk) is ToolCallDelta:
                block = self._blocks[chunk.index]
                block.call_id, block.name = chunk.id, block.name or chunk.name or ""
                # Arguments that the limit left empty read as {}, and such a call must not be run.
                if not (is_cut_off and not block.sent and chunk.arguments_delta == "{}"):
                    output += self._add(block, chunk.arguments_delta)
            elif type(chunk) is BlockStart:
                block = self._blocks[chunk.index] = _Block(chunk.block_type)
                if block.type == "tool-call":
                    self._waiting[block] = None  # calls keep their order, even one whose arguments come last
            elif type(chunk) is BlockEnd and not is_cut_off:
                output += self._end(self._blocks[chunk.index], chunk.block)
        if is_cut_off:
            output += self._cut_off()
        return b"".join(output)

    def _cut_off(self) -> Iterator[bytes]:
        """Text that was waiting still goes out. Tool calls that were waiting do not."""
        self._waiting = {block: None for block in self._waiting if block.type != "tool-call"}
        while self._open or self._waiting:
            if self._open:
                yield self._close(self._open, is_complete=self._open.has_whole_arguments())
            yield from self._advance()

    def _add(self, block: _Block, text: str) -> Iterator[bytes]:
        if block is self._open:
            block.sent += text.encode()
            yield self._encoder.delta(text)
        elif not block.is_closed:  # otherwise `_end` tells whether it mattered
            block.unsent.append(text)
            self._waiting[block] = None
        if self._waiting:
            yield from self._advance()

    def _end(self, block: _Block, whole: ReplyBlock) -> Iterator[bytes]:
        if type(whole) is ToolCall:
            if not block.sent:
                block.call_id, block.name, block.unsent = whole.id, whole.name, [whole.arguments]
            elif whole.name != block.name or not are_same(block.sent.decode(), whole.arguments):
                raise failed("MALFORMED_RESPONSE", "The provider changed a tool call after it had sent it.")
        self._ended.add(block)
        yield from self._advance()

    def _advance(self) -> Iterator[bytes]:
        while True:
            block, following = self._open, next(iter(self._waiting), None)
            is_ready = following and following.unsent and (following.name or following.type != "tool-call")
            if block:
                if block not in self._ended and not (is_ready and block.can_make_way()):
                    return
                yield self._close(block, is_complete=True)
            if not (following and is_ready):
                return
            del self._waiting[following]
            text = "".join(following.unsent)
            self._open, following.sent, following.unsent = following, bytearray(text.encode()), []
            yield self._encoder.open_block(following.holding(""))
            yield self._encoder.delta(text)

    def _close(self, block: _Block, is_complete: bool) -> bytes:
        self._open, block.is_closed = None, block.type == "tool-call"
        return self._encoder.close_block(block.holding(block.sent.decode()), is_complete)
