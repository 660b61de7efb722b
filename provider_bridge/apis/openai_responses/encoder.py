"""A translated reply as a response, or as its events. Each block is one output item."""

import time
from collections.abc import Mapping
from copy import copy
from typing import Any

from provider_bridge.apis import replay
from provider_bridge.apis.errors import ApiError
from provider_bridge.apis.openai_responses.events import DONE, Events, new_id
from provider_bridge.apis.openai_responses.tools import Origin, custom_input
from provider_bridge.protocol.blocks import Reasoning, ReplyBlock, Text, ToolCall
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import Finish, Usage
from provider_bridge.protocol.records import encode

Item = dict[str, Any]

_OPENING = ("response.created", "response.in_progress")  # their sequence numbers are kept free
# By the item's type: how its id starts, how the events of its text are named, and the field that holds the text.
_KINDS = {
    "message": ("msg", "response.output_text", "text"),
    "reasoning": ("rs", "response.reasoning_summary_text", "text"),
    "function_call": ("fc", "response.function_call_arguments", "arguments"),
    "custom_tool_call": ("ctc", "response.custom_tool_call_input", "input"),
}
# For an item whose text is in a part: how the part's events are named, the field that lists it, and its index's name.
_PARTS = {
    "message": ("response.content_part", "content", "content_index"),
    "reasoning": ("response.reasoning_summary_part", "summary", "summary_index"),
}


class ResponsesEncoder:
    def __init__(
        self, model: Model, settings: Mapping[str, Any], origins: Mapping[str, Origin], wants_replay_state: bool
    ) -> None:
        self._model = model
        self._events = Events({"model": model.id, **settings}, len(_OPENING))
        self._origins = origins
        self._wants_replay_state = wants_replay_state
        self._output: list[Item] = []
        self._index = -1
        self._place: dict[str, Any] = {}  # what each event says of the open item
        self._delta = b""  # with places for the sequence number and the text

    def whole(self, blocks: list[ReplyBlock], finish: Finish, usage: Usage | None) -> object:
        self._output = [self._item(block) for block in blocks if isinstance(block, ToolCall) or block.text]
        if self._output and finish.reason.kind == "max-tokens":
            self._output[-1]["status"] = "incomplete"
        if carrier := self._replay_item(finish):
            if self._output and self._output[0]["type"] == "reasoning":
                self._output[0]["encrypted_content"] = carrier["encrypted_content"]
            else:
                self._output.insert(0, carrier)
        return self._response(finish, usage)[1]

    def start(self) -> bytes:
        events = copy(self._events)
        events.sequence_number = 0
        response = events.response("in_progress")
        return b"".join(events.event(kind, response=response) for kind in _OPENING)

    def open_block(self, block: ReplyBlock) -> bytes:
        item = self._item(block) | {"status": "in_progress"}
        kind = item["type"]
        self._place = {"item_id": item["id"], "output_index": self._index + 1}
        if kind in _PARTS:
            name, field, index = _PARTS[kind]
            self._place[index] = 0
            events = self._added(item | {field: []})
            events += self._events.event(f"{name}.added", **self._place, part=item[field][0])
        else:
            events = self._added(item)
        if kind == "message":
            self._place["logprobs"] = []
        delta = f"{_KINDS[kind][1]}.delta"
        opening = b"event: %s\ndata: %s" % (delta.encode(), encode({"type": delta, **self._place})[:-1])
        # A custom tool's input is still wrapped in JSON, so it goes out when it is whole.
        self._delta = b"" if kind == "custom_tool_call" else opening + b',"sequence_number":%d,"delta":%s}\n\n'
        return events

    def delta(self, text: str) -> bytes:
        if not self._delta:
            return b""
        self._events.sequence_number += 1
        return self._delta % (self._events.sequence_number - 1, encode(text))

    def close_block(self, block: ReplyBlock, is_complete: bool) -> bytes:
        if type(block) is ToolCall and not is_complete:
            return b""  # Codex runs every call that is done, whatever its status
        item: Item = self._item(block) | {
            "id": self._place["item_id"],
            "status": "completed" if is_complete else "incomplete",
        }
        kind, place, event = item["type"], self._place, self._events.event
        _, name, field = _KINDS[kind]
        holder = item[_PARTS[kind][1]][0] if kind in _PARTS else item
        events = [] if self._delta else [event(f"{name}.delta", **place, delta=holder[field])]
        named = {"name": item["name"]} if kind == "function_call" else {}
        events.append(event(f"{name}.done", **place, **named, **{field: holder[field]}))
        if kind in _PARTS:
            place.pop("logprobs", None)
            events.append(event(f"{_PARTS[kind][0]}.done", **place, part=holder))
        return b"".join([*events, self._done(item)])

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def finish(self, finish: Finish, usage: Usage | None) -> bytes:
        events = b""
        if carrier := self._replay_item(finish):  # it is known only now
            events = self._added(carrier) + self._done(carrier)
        status, response = self._response(finish, usage)
        return events + self._events.event(f"response.{status}", response=response) + DONE

    def error(self, error: ApiError) -> bytes:
        return self._events.failure(error, output=self._output)

    def _added(self, item: Item) -> bytes:
        self._index += 1
        return self._events.event("response.output_item.added", output_index=self._index, item=item)

    def _done(self, item: Item) -> bytes:
        self._output.append(item)
        return self._events.event("response.output_item.done", output_index=self._index, item=item)

    def _item(self, block: ReplyBlock) -> Item:
        item: Item
        if isinstance(block, Text):
            part = {"type": "output_text", "text": block.text, "annotations": [], "logprobs": []}
            item = {"type": "message", "role": "assistant", "content": [part]}
        elif isinstance(block, Reasoning):
            summary = [{"type": "summary_text", "text": block.text}]
            item = {"type": "reasoning", "summary": summary, "encrypted_content": replay.PREFIX}
        else:
            name, namespace, is_custom = self._origins.get(block.name) or Origin(block.name)
            item = {"call_id": block.id, "name": name, **({"namespace": namespace} if namespace else {})}
            if is_custom:
                item |= {"type": "custom_tool_call", "input": custom_input(block.arguments)}
            else:
                item |= {"type": "function_call", "arguments": block.arguments}
        return {"id": new_id(_KINDS[item["type"]][0]), **item, "status": "completed"}

    def _replay_item(self, finish: Finish) -> Item | None:
        """A plain answer stays one item, unless the caller asked for this."""
        is_plain = all(item["type"] == "message" for item in self._output)
        if (is_plain and not self._wants_replay_state) or not (token := replay.pack(self._model, finish)):
            return None
        return {"id": new_id("rs"), "type": "reasoning", "summary": [], "encrypted_content": token}

    def _response(self, finish: Finish, usage: Usage | None) -> tuple[str, object]:
        outcome: dict[str, Any] = {"output": self._output, "usage": usage and _counts(usage)}
        if finish.reason.kind == "max-tokens":
            status, outcome["incomplete_details"] = "incomplete", {"reason": "max_output_tokens"}
        else:
            status, outcome["completed_at"] = "completed", int(time.time())
        return status, self._events.response(status, **outcome)


def _counts(usage: Usage) -> dict[str, Any]:
    prompt, output = usage.all_input_tokens, usage.output_tokens or 0
    cache = {"cached_tokens": usage.cache_read_tokens or 0, "cache_write_tokens": usage.cache_write_tokens or 0}
    return {
        "input_tokens": prompt,
        "input_tokens_details": cache,
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": prompt + output,
    }
