"""From a request's conversation to the items of `input`."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from provider_bridge.apis import replay
from provider_bridge.apis.conversation import data_url
from provider_bridge.apis.history import fitting_call_id, marked_as_system
from provider_bridge.apis.openai_responses.options import ResponsesCompat
from provider_bridge.protocol import raw_json
from provider_bridge.protocol.blocks import Block, Image, Text, ToolCall, ToolResult
from provider_bridge.protocol.requests import (
    FromTool,
    RawMessage,
    RawRequest,
    images_of,
    in_slices,
    split_system,
    text_of,
)

Item = dict[str, Any]

ACCEPTED_CALL_IDS = r".{1,64}"


class _Replayed(msgspec.Struct):
    """A reply's items in order: its reasoning whole, and of the others only what its blocks do not hold."""

    output: list[Item]


_STATE = msgspec.json.Decoder(replay.State[_Replayed])


def item_slices(request: RawRequest, compat: ResponsesCompat) -> Iterator[list[Item]]:
    system, conversation = split_system(request)
    if system:  # not as `instructions`, where OpenAI does not look for the word that JSON output needs
        yield [_message("system", system)]
    for messages in in_slices(conversation):
        yield [item for message in messages for item in _items(message, request, compat)]


def _items(message: RawMessage, request: RawRequest, compat: ResponsesCompat) -> list[Item]:
    if type(message.source) is FromTool:
        call_id = fitting_call_id(message.source.call_id, ACCEPTED_CALL_IDS)
        return [{"type": "function_call_output", "call_id": call_id, "output": _content(message.content)}]
    if message.role == "assistant":
        state = replay.state_of(message, request, _STATE)
        return _reply(message, state.output if state else [])
    if message.role == "user":
        return [_message("user", _content(message.content))]
    if compat.supports_later_system_messages:
        return [_message("system", text_of(message.content))]
    return [_message("user", marked_as_system(text_of(message.content)))]


def _reply(message: RawMessage, replayed: list[Item]) -> list[Item]:
    """Each block takes the place that it had among the reasoning, which OpenAI refuses in any other order."""
    texts = [block.text for block in message.content if type(block) is Text and not raw_json.is_empty(block.text)]
    calls = [block for block in message.content if type(block) is ToolCall]
    kinds = [item.get("type") for item in replayed]
    if kinds.count("message") == 1 and texts:  # a stream may have cut it in two
        texts = [raw_json.joined(texts)]
    if (kinds.count("message"), kinds.count("function_call")) != (len(texts), len(calls)) or not (texts or calls):
        said = [_message("assistant", text_of(message.content))] if texts or not calls else []
        return [*said, *map(_call, calls)]
    fillings = {"message": map(_said, texts), "function_call": map(_call, calls)}
    while replayed[-1].get("type") == "reasoning":  # the output limit cut off what it led to
        replayed.pop()
    return [item | next(fillings.get(str(item.get("type")), iter(())), {}) for item in replayed]


def _message(role: str, content: Raw | list[Item]) -> Item:
    return {"type": "message", "role": role, "content": content}  # llama.cpp needs the type


def _said(text: Raw) -> Item:
    return _message("assistant", [{"type": "output_text", "text": text, "annotations": []}])


def _call(call: ToolCall[Raw]) -> Item:
    arguments = "{}" if raw_json.is_empty(call.arguments) else call.arguments
    call_id = fitting_call_id(call.id, ACCEPTED_CALL_IDS)
    return {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": arguments}


def _content(blocks: list[Block[Raw]]) -> Raw | list[Item]:
    """One string unless there is an image, since not every server takes a list of parts."""
    if (len(blocks) == 1 and type(blocks[0]) is Text) or not any(images_of(blocks)):
        return text_of(blocks)
    return list(_parts(blocks))


def _parts(blocks: list[Block[Raw]]) -> Iterator[Item]:
    for block in blocks:
        if type(block) is ToolResult:
            yield from _parts(block.content)
        elif type(block) is Image:
            yield {"type": "input_image", "image_url": data_url(block), "detail": block.detail or "auto"}
        elif type(block) is Text and not raw_json.is_empty(block.text):
            yield {"type": "input_text", "text": block.text}
