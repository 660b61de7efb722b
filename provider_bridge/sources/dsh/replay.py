"""Keeping pi-ai's replay state usable. No I/O.

It has one entry for each block of a reply, and pi-ai discards it, signatures and all, unless the message comes back
with the same blocks. But callers merge blocks, reorder them and leave out empty ones. So each entry also records its
text's length, by which the message is cut into its own blocks again.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import msgspec
from msgspec import Raw

from provider_bridge.protocol.blocks import Block, Reasoning, Text, ToolCall
from provider_bridge.protocol.records import ABSENT, encode
from provider_bridge.protocol.requests import FromModel, RawMessage


class _Entry(msgspec.Struct, gc=False):
    type: str
    length: int


class _State(msgspec.Struct, gc=False):
    blocks: list[_Entry]


_STATE = msgspec.json.Decoder(_State)
_KINDS: dict[str, Any] = {"text": Text, "reasoning": Reasoning, "tool-call": ToolCall}


def kept_state(state: Any, lengths: Mapping[int, int]) -> dict[str, Any] | None:
    """Lengths matter only among blocks of one type. Another adapter's entries are its own affair."""
    if not isinstance(state, dict) or (response := state.get("response")) is None:
        return None
    if not isinstance(entries := state.get("blocks"), list):
        return {"response": response}
    if isinstance(response, dict) and response.get("kind") == "pi-ai":
        entries = [entry | {"length": lengths.get(index, 0)} for index, entry in enumerate(entries)]
    return {"response": response, "blocks": entries}


def restore_blocks(message: RawMessage) -> RawMessage:
    if type(message.source) is FromModel and message.source.replay_state:
        try:
            entries = _STATE.decode(message.source.replay_state).blocks
        except msgspec.ValidationError:
            return message
        kinds = [_KINDS.get(entry.type) for entry in entries]
        if kinds != [type(block) for block in message.content] and None not in kinds:
            if content := _cut(message.content, entries):
                message.content = content
            else:  # pi-ai would discard it too, and then send the reasoning as part of the answer
                message.source.replay_state = ABSENT
    return message


def _cut(content: list[Block[Raw]], entries: list[_Entry]) -> list[Block[Raw]] | None:
    """None if the message is no longer the reply that the entries describe."""
    calls = [block for block in content if type(block) is ToolCall]
    texts = [block for block in content if isinstance(block, Text | Reasoning)]
    if len(calls) + len(texts) < len(content) or len(calls) != sum(entry.type == "tool-call" for entry in entries):
        return None
    blocks: dict[str, Any] = {"tool-call": iter(calls)}
    for name in ("text", "reasoning"):
        whole = "".join(msgspec.json.decode(block.text) for block in texts if type(block) is _KINDS[name])
        ends = list(accumulate(entry.length for entry in entries if entry.type == name))
        if (whole and not ends) or (ends and len(whole) < ends[-1]):
            return None
        # The last takes the rest, because a stream may have had more white space than the finished block.
        pieces = (whole[start:end] for start, end in pairwise([0, *ends[:-1], len(whole)]))
        blocks[name] = iter([_KINDS[name](Raw(encode(piece))) for piece in pieces])
    return [next(blocks[entry.type]) for entry in entries]
