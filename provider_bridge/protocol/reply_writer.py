"""Builds a reply's chunks. Every source writes through this, so they are always well formed."""

import json
import os
from collections.abc import Sequence
from typing import Any

import msgspec

from provider_bridge.protocol import limits
from provider_bridge.protocol.blocks import Reasoning, ReplyBlock, Text, ToolCall
from provider_bridge.protocol.chunks import (
    BlockEnd,
    BlockStart,
    BlockType,
    Chunk,
    Finish,
    FinishKind,
    Reason,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
)
from provider_bridge.protocol.failures import failed, over_limit
from provider_bridge.protocol.records import ABSENT, whole_characters
from provider_bridge.protocol.reply_buffer import ReplyBuffer

_CHUNK_OVERHEAD_BYTES = 128
_MERGED_CHARACTERS = 4096  # a delta grows no further, since each merge copies it


class OpenBlock:
    """A block that is still being written."""

    __slots__ = ("call_id", "content", "fresh", "half_character", "index", "name", "sent", "type")

    def __init__(self, index: int, block_type: BlockType) -> None:
        self.index = index
        self.type = block_type
        self.call_id = ""
        self.name = ""
        self.fresh: list[str] = []  # appended, and not yet part of the content
        self.content = bytearray()
        self.sent = 0  # how much of a tool call's content has gone out
        self.half_character = ""


class ReplyWriter(ReplyBuffer):
    def __init__(self, secrets: Sequence[str] = (), dropped: Sequence[str] = ()) -> None:
        super().__init__(secrets)
        self.dropped = dropped  # the request's hints that the provider was not sent as they were
        self.block_count = 0
        self._open: dict[int, OpenBlock] = {}
        self._call_ids: set[str] = set()
        self._unsent: list[OpenBlock] = []
        self._chunks: list[Chunk] = []
        self._size_taken = 0
        self._hidden_size = 0

    def open(self, block_type: BlockType) -> OpenBlock:
        self._merge_fresh()
        block = OpenBlock(self.block_count, block_type)
        self.block_count += 1
        self._open[block.index] = block
        self._chunks.append(BlockStart(block.index, block_type))
        return block

    def append(self, block: OpenBlock, text: str) -> None:
        if not block.fresh:
            self._unsent.append(block)
        block.fresh.append(text)

    def identify(self, block: OpenBlock, call_id: str) -> None:
        """Give a tool call its id, or a made-up one if that is blank or taken."""
        call_id = whole_characters(call_id)
        if not call_id.strip() or call_id in self._call_ids:
            call_id = f"call_{os.urandom(12).hex()}"
        self._call_ids.add(call_id)
        block.call_id = call_id

    def content(self, block: OpenBlock) -> bytearray:
        self._merge_fresh()
        return block.content

    def restate(self, block: OpenBlock, whole: str) -> None:
        """Make `whole` the block's content, sending as a delta whatever it adds to the deltas so far."""
        before, after = self.content(block), whole_characters(whole).encode()
        block.half_character = ""
        if after.startswith(before):
            self._emit(block, after[len(before) :].decode())
        else:
            block.content, block.sent = bytearray(after), len(after) if block.sent else 0

    def close(self, block: OpenBlock) -> None:
        self._merge_fresh()
        rest = whole_characters(block.half_character)
        whole: ReplyBlock
        if block.type == "tool-call":
            if not block.name:
                raise failed("MALFORMED_RESPONSE", "The provider sent a tool call with no name.")
            if not block.call_id:
                self.identify(block, "")
            self._emit(block, rest if rest or block.content.strip() else "{}")
            whole = ToolCall(block.call_id, whole_characters(block.name), block.content.decode())
        else:
            self._emit(block, rest)
            text = block.content.decode()
            whole = Text(text) if block.type == "text" else Reasoning(text)
        del self._open[block.index]
        self._chunks.append(BlockEnd(block.index, whole))

    def count_hidden(self, size: int, what: str = "The reply") -> None:
        """Bound what a decoder keeps outside the blocks, such as signatures."""
        self._hidden_size += size
        if self._hidden_size > limits.REPLY_BYTES:
            raise over_limit(what, limits.REPLY_BYTES)

    def end(self, kind: FinishKind, replay_state: dict[str, Any] | None = None) -> None:
        """End a reply that did not fail."""
        for block in list(self._open.values()):
            if kind == "max-tokens" and not block.name:
                block.name = "unnamed"  # cut off before its name; readers drop every call of such a reply
            self.close(block)
        if kind != "max-tokens":  # providers get this label wrong both ways, and hosts run tools by it
            kind = "tool-calls" if self._call_ids else "stop"
        state = _encode_leniently(replay_state) if replay_state else ABSENT
        if len(state) > limits.CHUNK_BYTES - limits.ROOM_FOR_FINISH:
            raise over_limit("A chunk of the reply", limits.CHUNK_BYTES)
        self.size += len(state)
        self.finish = Finish(Reason(kind), state)

    def backlog(self) -> int:
        self._merge_fresh()
        return self.size - self._size_taken + len(self._chunks) * _CHUNK_OVERHEAD_BYTES

    def take(self) -> list[Chunk]:
        self._merge_fresh()
        chunks, self._chunks, self._size_taken = self._chunks, [], self.size
        return chunks

    def _merge_fresh(self) -> None:
        """Text that arrived together leaves as one delta, which is cheaper here and for the reader."""
        unsent, self._unsent = self._unsent, []
        for block in unsent:
            text = block.half_character + "".join(block.fresh)
            block.half_character, block.fresh = "", []
            if not text.isascii():
                if "\ud800" <= text[-1] <= "\udbff":
                    text, block.half_character = text[:-1], text[-1]
                text = whole_characters(text)
            self._emit(block, text)

    def _emit(self, block: OpenBlock, text: str) -> None:
        encoded = text.encode()
        block.content += encoded
        self.size += len(encoded)
        if len(block.content) > limits.CHUNK_BYTES:
            raise over_limit("A block of the reply", limits.CHUNK_BYTES)
        if block.type != "tool-call":
            if text and not (self._chunks and self._extend_last_delta(block, text)):
                self._chunks.append((TextDelta if block.type == "text" else ReasoningDelta)(block.index, text))
        elif block.call_id and block.sent < len(block.content):  # a delta needs the id, so it waits for one
            text = block.content[block.sent :].decode()
            if not (self._chunks and self._extend_last_delta(block, text)):
                name = whole_characters(block.name) if block.name and not block.sent else None
                self._chunks.append(ToolCallDelta(block.index, block.call_id, text, name))
            block.sent = len(block.content)

    def _extend_last_delta(self, block: OpenBlock, text: str) -> bool:
        """Keeps the backlog of a reader that is behind compact."""
        last = self._chunks[-1]
        if not isinstance(last, (TextDelta, ReasoningDelta, ToolCallDelta)) or last.index != block.index:
            return False
        field = "arguments_delta" if block.type == "tool-call" else "text"
        if fits := len(getattr(last, field)) < _MERGED_CHARACTERS:
            setattr(last, field, getattr(last, field) + text)
        return fits


def _encode_leniently(value: object) -> msgspec.Raw:
    # Not msgspec's encoder, which refuses half a character.
    return msgspec.Raw(whole_characters(json.dumps(value, ensure_ascii=False, separators=(",", ":"))))
