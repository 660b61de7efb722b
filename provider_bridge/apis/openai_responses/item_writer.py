"""From a request's conversation to the items of `input`."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw

from provider_bridge.apis import replay
from provider_bridge.apis.conversation import data_url
from provider_bridge.apis.history import Fields, content_of, fitting_call_id, in_slices, marked_as_system, split_system
from provider_bridge.apis.openai_responses.options import ResponsesCompat
from provider_bridge.protocol import raw_json
from provider_bridge.protocol.blocks import Image, Text, ToolCall
from provider_bridge.protocol.requests import FromTool, RawMessage, RawRequest, text_of

ACCEPTED_CALL_IDS = r".{1,64}"


class _Replayed(msgspec.Struct):
    """A reply's items in order: its reasoning whole, and of the others only what its blocks do not hold."""

    output: list[Fields]


_STATE = msgspec.json.Decoder(replay.State[_Replayed])


def item_slices(request: RawRequest, compat: ResponsesCompat) -> Iterator[list[Fields]]:
    system, conversation = split_system(request)
    if system:  # not as `instructions`, where OpenAI does not look for the word that JSON output needs
        yield [_message("system", system)]
    for messages in in_slices(conversation):
        yield [item for message in messages for item in _items(message, request, compat)]


def _items(message: RawMessage, request: RawRequest, compat: ResponsesCompat) -> list[Fields]:
    if type(message.source) is FromTool:
        call_id = fitting_call_id(message.source.call_id, ACCEPTED_CALL_IDS)
        output = content_of(message.content, "input_text", _image)
        return [{"type": "function_call_output", "call_id": call_id, "output": output}]
    if message.role == "assistant":
        state = replay.state_of(message, request, _STATE)
        return _reply(message, state.output if state else [])
    if message.role == "user":
        return [_message("user", content_of(message.content, "input_text", _image))]
    if compat.supports_later_system_messages:
        return [_message("system", text_of(message.content))]
    return [_message("user", marked_as_system(text_of(message.content)))]


def _reply(message: RawMessage, replayed: list[Fields]) -> list[Fields]:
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


def _message(role: str, content: object) -> Fields:
    return {"type": "message", "role": role, "content": content}  # llama.cpp needs the type


def _said(text: Raw) -> Fields:
    return _message("assistant", [{"type": "output_text", "text": text, "annotations": []}])


def _call(call: ToolCall[Raw]) -> Fields:
    arguments = "{}" if raw_json.is_empty(call.arguments) else call.arguments
    call_id = fitting_call_id(call.id, ACCEPTED_CALL_IDS)
    return {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": arguments}


def _image(image: Image[Raw]) -> Fields:
    return {"type": "input_image", "image_url": data_url(image), "detail": image.detail or "auto"}
