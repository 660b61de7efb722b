"""Messages given as {"role", "content"} dicts, in the shape of Chat Completions. Other keys are ignored."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from provider_bridge.client.conversation import Message, new_message_id
from provider_bridge.protocol.blocks import Block, Image, Reasoning, Text, ToolCall, ToolResult
from provider_bridge.protocol.failures import malformed
from provider_bridge.protocol.requests import FromModel, FromPlugin, FromTool, FromUser

_DATA_URL = re.compile(r"data:([^;,]+);base64,")


class _TextPart(msgspec.Struct, tag="text"):
    text: str


class _ImageUrl(msgspec.Struct):
    url: str
    detail: str | None = None


class _ImagePart(msgspec.Struct, tag="image_url"):
    image_url: _ImageUrl


class _Function(msgspec.Struct):
    name: str
    arguments: str


class _Call(msgspec.Struct):
    id: str
    function: _Function


class _Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_TextPart | _ImagePart] | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None


def from_dict(fields: Mapping[str, Any], number: int, provider: str, model: str) -> Message:
    try:
        return _convert(msgspec.convert(fields, _Message), FromModel(provider, model))
    except (msgspec.ValidationError, ValueError) as error:
        raise malformed(f"Message {number} of the prompt: {error}") from None


def _convert(given: _Message, author: FromModel) -> Message:
    parts = [_TextPart(given.content)] if isinstance(given.content, str) else given.content or []
    blocks: list[Block[str]] = [Text(p.text) if isinstance(p, _TextPart) else _image(p.image_url) for p in parts]
    if given.role == "assistant":
        thoughts = [Reasoning(given.reasoning_content)] if given.reasoning_content else []
        calls = [ToolCall(call.id, call.function.name, call.function.arguments) for call in given.tool_calls or ()]
        return Message(new_message_id(), "assistant", [*thoughts, *blocks, *calls], author)
    if given.content is None:
        raise ValueError("`content` is missing.")
    if given.role == "tool":
        if not given.tool_call_id:
            raise ValueError("`tool_call_id` is missing.")
        return Message(new_message_id(), "user", [ToolResult(given.tool_call_id, blocks)], FromTool(given.tool_call_id))
    if given.role == "user":
        return Message(new_message_id(), "user", blocks, FromUser())
    return Message(new_message_id(), "system", blocks, FromPlugin("python"))


def _image(given: _ImageUrl) -> Image[str]:
    if not (start := _DATA_URL.match(given.url)):
        raise ValueError("an image must be a base64 `data:` URL, since the daemon fetches nothing.")
    return msgspec.convert(
        {"mediaType": start[1], "data": given.url[start.end() :], "detail": given.detail}, Image[str]
    )
