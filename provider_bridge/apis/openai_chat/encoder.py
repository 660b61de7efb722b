"""A translated reply as a chat completion, or as its chunks."""

import os
import time
from typing import Any

from provider_bridge.apis import replay
from provider_bridge.apis.errors import ApiError
from provider_bridge.apis.openai_shared import error_event
from provider_bridge.protocol.blocks import Reasoning, ReplyBlock, Text, ToolCall
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import Finish, Usage
from provider_bridge.protocol.records import encode

_FINISH_REASONS = {"stop": "stop", "tool-calls": "tool_calls", "max-tokens": "length"}


class ChatEncoder:
    def __init__(self, model: Model, wants_usage: bool) -> None:
        self._model = model
        self._wants_usage = wants_usage
        self._identity = {"id": f"chatcmpl-{os.urandom(12).hex()}", "created": int(time.time()), "model": model.id}
        self._opening = b'data: %s,"object":"chat.completion.chunk","choices":[' % encode(self._identity)[:-1]
        self._call_ids: list[str] = []
        self._delta = b""  # with a place for the open block's text

    def whole(self, blocks: list[ReplyBlock], finish: Finish, usage: Usage | None) -> object:
        text = "".join(block.text for block in blocks if type(block) is Text)
        calls = [block for block in blocks if type(block) is ToolCall]
        self._call_ids = [call.id for call in calls]
        message = {"role": "assistant", "content": text or (None if calls else ""), "refusal": None}
        message |= self._replay(finish)
        if reasoning := "".join(block.text for block in blocks if type(block) is Reasoning):
            message["reasoning_content"] = reasoning
        choice = {
            "index": 0,
            "message": message | ({"tool_calls": [_call(call) for call in calls]} if calls else {}),
            "logprobs": None,
            "finish_reason": _FINISH_REASONS[finish.reason.kind],
        }
        counts = {"usage": _counts(usage)} if usage else {}
        return {**self._identity, "object": "chat.completion", "choices": [choice], **counts}

    def start(self) -> bytes:
        return self._chunk(b'{"role":"assistant","content":""}')

    def open_block(self, block: ReplyBlock) -> bytes:
        if not isinstance(block, ToolCall):
            self._delta = b'{"content":%s}' if type(block) is Text else b'{"reasoning_content":%s}'
            return b""
        index = len(self._call_ids)
        self._call_ids.append(block.id)
        self._delta = b'{"tool_calls":[{"index":%d,"function":{"arguments":%%s}}]}' % index
        return self._chunk(encode({"tool_calls": [{"index": index, **_call(block)}]}))

    def delta(self, text: str) -> bytes:
        return self._chunk(self._delta % encode(text))

    def close_block(self, block: ReplyBlock, is_complete: bool) -> bytes:
        return b""

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def finish(self, finish: Finish, usage: Usage | None) -> bytes:
        events = self._chunk(encode(self._replay(finish)), encode(_FINISH_REASONS[finish.reason.kind]))
        if usage and self._wants_usage:
            events += b'%s],"usage":%s}\n\n' % (self._opening, encode(_counts(usage)))
        return events + b"data: [DONE]\n\n"

    def error(self, error: ApiError) -> bytes:
        return error_event(error)

    def _chunk(self, delta: bytes, finish_reason: bytes = b"null") -> bytes:
        return b'%s{"index":0,"delta":%s,"finish_reason":%s}]}\n\n' % (self._opening, delta, finish_reason)

    def _replay(self, finish: Finish) -> dict[str, Any]:
        """OpenAI has no opaque field here, but clients send OpenRouter's back. Some keep it by a tool call's id."""
        if not (token := replay.pack(self._model, finish)):
            return {}
        call = {"id": self._call_ids[0]} if self._call_ids else {}
        return {"reasoning_details": [{"index": 0, "type": "reasoning.encrypted", "data": token, **call}]}


def _call(call: ToolCall[str]) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _counts(usage: Usage) -> dict[str, Any]:
    prompt, output = usage.all_input_tokens, usage.output_tokens or 0
    counts: dict[str, Any] = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    cache = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    if known := {name: count for name, count in cache.items() if count is not None}:
        counts["prompt_tokens_details"] = known
    if usage.reasoning_tokens is not None:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return counts
