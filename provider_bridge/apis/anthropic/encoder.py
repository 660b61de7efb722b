"""A translated reply as a message, or as its events.

Replay state is known only at the finish, when a stream's thinking blocks have closed, so it follows the tool calls in
a redacted thinking block. A final answer gets no such block: clients take the last block for the answer, and providers
require their state back only within a turn.
"""

import os
from typing import Any

from provider_bridge.apis import replay
from provider_bridge.apis.anthropic.errors import error_event
from provider_bridge.apis.anthropic.usage import usage_fields
from provider_bridge.apis.errors import ApiError
from provider_bridge.apis.history import arguments_object
from provider_bridge.protocol.blocks import Reasoning, ReplyBlock, Text, ToolCall
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import Finish, Usage
from provider_bridge.protocol.records import encode

_STOP_REASONS = {"stop": "end_turn", "tool-calls": "tool_use", "max-tokens": "max_tokens"}
_DELTAS: dict[type, bytes] = {
    Text: b'"text_delta","text"',
    Reasoning: b'"thinking_delta","thinking"',
    ToolCall: b'"input_json_delta","partial_json"',
}
_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{"type":%s:%%s}}\n\n'


class MessagesEncoder:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._index = -1
        self._delta = b""  # with a place for the open block's text

    def whole(self, blocks: list[ReplyBlock], finish: Finish, usage: Usage | None) -> object:
        content = [_block(block, replay.PREFIX) for block in blocks if isinstance(block, ToolCall) or block.text]
        if thinking := next((block for block in content if block["type"] == "thinking"), None):
            thinking["signature"] = replay.pack(self._model, finish) or replay.PREFIX
        elif carrier := self._replay_block(finish):
            content.append(carrier)
        return self._message(content, _STOP_REASONS[finish.reason.kind], usage)

    def start(self) -> bytes:
        return _event("message_start", message=self._message([], None, None))

    def open_block(self, block: ReplyBlock) -> bytes:
        events = self._start_block(_block(block, ""))
        self._delta = _DELTA % (self._index, _DELTAS[type(block)])
        return events

    def delta(self, text: str) -> bytes:
        return self._delta % encode(text)

    def close_block(self, block: ReplyBlock, is_complete: bool) -> bytes:
        if type(block) is not Reasoning:
            return self._stop_block()
        signature = {"type": "signature_delta", "signature": replay.PREFIX}
        return _event("content_block_delta", index=self._index, delta=signature) + self._stop_block()

    def keep_alive(self) -> bytes:
        return _event("ping")

    def finish(self, finish: Finish, usage: Usage | None) -> bytes:
        carrier = self._replay_block(finish)
        events = self._start_block(carrier) + self._stop_block() if carrier else b""
        delta = {"stop_reason": _STOP_REASONS[finish.reason.kind], "stop_sequence": None}
        # Every count is given here, and replaces the zero in `message_start`.
        return events + _event("message_delta", delta=delta, usage=usage_fields(usage)) + _event("message_stop")

    def error(self, error: ApiError) -> bytes:
        return error_event(error)

    def _message(self, content: list[dict[str, Any]], stop_reason: str | None, usage: Usage | None) -> object:
        return {
            "id": f"msg_{os.urandom(12).hex()}",
            "type": "message",
            "role": "assistant",
            "model": self._model.id,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": usage_fields(usage),
        }

    def _replay_block(self, finish: Finish) -> dict[str, Any] | None:
        token = finish.reason.kind == "tool-calls" and replay.pack(self._model, finish)
        return {"type": "redacted_thinking", "data": token} if token else None

    def _start_block(self, fields: dict[str, Any]) -> bytes:
        self._index += 1
        return _event("content_block_start", index=self._index, content_block=fields)

    def _stop_block(self) -> bytes:
        return _event("content_block_stop", index=self._index)


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), encode({"type": kind, **fields}))


def _block(block: ReplyBlock, signature: str) -> dict[str, Any]:
    if isinstance(block, ToolCall):
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments_object(block.arguments)}
    if isinstance(block, Reasoning):
        return {"type": "thinking", "thinking": block.text, "signature": signature}
    return {"type": "text", "text": block.text}
