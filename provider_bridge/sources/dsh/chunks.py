"""DSH's chunks, as the plugin sends them."""

import json
from typing import Any

import msgspec

from provider_bridge.protocol.chunks import BlockType
from provider_bridge.protocol.failures import CallFailed, explained
from provider_bridge.protocol.records import Record

BLOCK_TYPES: dict[str | None, BlockType] = {
    "text": "text",
    "text-delta": "text",
    "reasoning": "reasoning",
    "reasoning-delta": "reasoning",
    "tool-call": "tool-call",
    "tool-call-delta": "tool-call",
}


class DshChunk(Record):
    """Any chunk or block. Keys that are not listed here are dropped."""

    type: str
    index: int = 0
    block_type: str | None = None
    text: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: str | None = None
    arguments_delta: str | None = None
    block: "DshChunk | None" = None
    usage: dict[str, Any] | None = None
    reason: dict[str, Any] | None = None
    replay_state: Any = None


_decode_lines = msgspec.json.Decoder(DshChunk).decode_lines


def decode(lines: bytes | bytearray) -> list[DshChunk]:
    try:
        return _decode_lines(lines)
    except msgspec.DecodeError:  # half a character, or a newer kind of chunk that uses a key in another way
        return [chunk for line in lines.splitlines() if (chunk := _decode_leniently(line))]


def _decode_leniently(line: bytes | bytearray) -> DshChunk | None:
    try:
        chunk = json.loads(line)
        if chunk["type"] not in (*BLOCK_TYPES, "block-start", "block-end", "usage", "finish"):
            return None
        return msgspec.convert(chunk, DshChunk)
    except (ValueError, TypeError, KeyError, msgspec.ValidationError):
        raise CallFailed(explained("MALFORMED_RESPONSE")) from None
