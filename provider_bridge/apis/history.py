"""Writing a conversation for a provider, which may be stricter than the one that it began with."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Raw

from provider_bridge.protocol import raw_json
from provider_bridge.protocol.blocks import Block, Image, Text, ToolResult
from provider_bridge.protocol.records import encode
from provider_bridge.protocol.requests import RawMessage, RawRequest, images_of, text_of
from provider_bridge.protocol.steps import BLOCKS_A_STEP

Fields = dict[str, Any]

_SYSTEM_START, _SYSTEM_END = Raw(rb'"<system>\n"'), Raw(rb'"\n</system>"')
_OBJECT = msgspec.json.Decoder(dict[str, Raw])


def split_system(request: RawRequest) -> tuple[Raw | None, list[RawMessage]]:
    """The whole system prompt, which may come as leading messages, and the conversation after it."""
    leading = list(takewhile(lambda message: message.role == "system", request.messages))
    prompts = [Raw(encode(request.system or "")), *(text_of(message.content) for message in leading)]
    system = raw_json.joined([prompt for prompt in prompts if not raw_json.is_empty(prompt)], rb"\n\n")
    return None if raw_json.is_empty(system) else system, request.messages[len(leading) :]


def in_slices(messages: list[RawMessage]) -> Iterator[list[RawMessage]]:
    """Each with about one step's worth of blocks."""
    start = weight = 0
    for end, message in enumerate(messages, 1):
        content = message.content
        weight += 1 + len(content[0].content if content and type(content[0]) is ToolResult else content)
        if weight >= BLOCKS_A_STEP or end == len(messages):
            yield messages[start:end]
            start, weight = end, 0


def content_of(blocks: list[Block[Raw]], text_type: str, image: Callable[[Image[Raw]], object]) -> object:
    """One string unless there is an image, since not every server takes a list of parts."""
    if (len(blocks) == 1 and type(blocks[0]) is Text) or not any(images_of(blocks)):
        return text_of(blocks)
    parts = (part for block in blocks for part in (block.content if type(block) is ToolResult else [block]))
    return [
        image(part) if type(part) is Image else {"type": text_type, "text": text}
        for part in parts
        if type(part) is Image or not raw_json.is_empty(text := text_of([part]))
    ]


def fitting_call_id(call_id: str, accepted: str) -> str:
    """The id if it matches the pattern `accepted`, or else nine letters and digits, which every provider takes.

    They depend on the id alone, so a call and its result still match, and the provider's prompt cache still hits.
    """
    if re.fullmatch(accepted, call_id):
        return call_id
    return base64.b32encode(hashlib.sha256(call_id.encode()).digest())[:9].decode()


def marked_as_system(text: Raw) -> Raw:
    """A system message's text, to be sent as a user's where only the first message may be a system message."""
    return raw_json.joined([_SYSTEM_START, text, _SYSTEM_END])


def arguments_object(arguments: str | Raw) -> object:
    """A tool call's arguments, for an API that takes only an object. What else a model wrote is kept in a field."""
    text: str = arguments if isinstance(arguments, str) else msgspec.json.decode(arguments)
    try:
        _OBJECT.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return {"invalid_arguments": text} if text.strip() else {}
    return Raw(raw_json.on_one_line(text.strip().encode()))
