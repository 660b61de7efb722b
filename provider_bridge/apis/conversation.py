"""Building the bridge's messages from a served API's. Long strings stay the JSON that they came as."""

import re
from typing import Literal, cast

from msgspec import Raw

from provider_bridge.protocol import limits
from provider_bridge.protocol.blocks import Block, Image, MediaType, ToolResult
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.parsing import invalid_at, too_many
from provider_bridge.protocol.raw_json import is_given, joined
from provider_bridge.protocol.records import ABSENT
from provider_bridge.protocol.requests import FromModel, FromPlugin, FromTool, FromUser, Message, RawMessage, Tool

Blocks = list[Block[Raw]]

_FROM_USER, _FROM_CLIENT = FromUser(), FromPlugin("client")
_NO_PARAMETERS = Raw(b'{"type":"object","properties":{}}')
_DATA_URL = re.compile(rb'"data:image\\?/(png|jpe?g|gif|webp)(?:;[\w=.-]+)*;base64,', re.IGNORECASE)


class Conversation:
    def __init__(self, model: Model) -> None:
        self._messages: list[RawMessage] = []
        self._from_model = FromModel(model.provider_id, model.model)
        # A reply may come as several messages or items in a row, which `end_reply` makes one message.
        self.reply: Blocks = []
        self.replayed: FromModel | None = None

    def system(self, blocks: Blocks) -> None:
        self._add("system", blocks, _FROM_CLIENT)

    def user(self, blocks: Blocks) -> None:
        self._add("user", blocks, _FROM_USER)

    def assistant(self, blocks: Blocks, replayed: FromModel | None = None) -> None:
        self._add("assistant", blocks, replayed or self._from_model)

    def end_reply(self) -> None:
        if self.reply:
            self.assistant(self.reply, self.replayed)
        self.reply, self.replayed = [], None

    def tool_result(self, call_id: str, blocks: Blocks, is_error: bool | None = None) -> None:
        self._add("user", [ToolResult(call_id, blocks, is_error or None)], FromTool(call_id))

    def messages(self, where: str) -> list[RawMessage]:
        self.end_reply()
        if not self._messages:
            raise invalid_at(where, "Expected at least one message")
        return self._messages

    def _add(
        self,
        role: Literal["system", "user", "assistant"],
        blocks: Blocks,
        source: FromUser | FromPlugin | FromTool | FromModel,
    ) -> None:
        self._messages.append(Message(str(len(self._messages)), role, blocks, source))
        if len(self._messages) > limits.MESSAGES:
            raise too_many("messages", limits.MESSAGES)


def function_tool(name: str, description: str | None, parameters: Raw = ABSENT, strict: bool | None = None) -> Tool:
    return Tool(name, description or "", parameters if is_given(parameters) else _NO_PARAMETERS, strict or None)


def image_from_url(url: Raw, detail: str | None, where: str) -> Image[Raw]:
    if not (found := _DATA_URL.match(memoryview(url))):
        problem = "The bridge fetches no URL or file. Send the image as a base64 data: URL of a PNG, JPEG, GIF or WebP"
        raise invalid_at(where, problem)
    media_type = cast(MediaType, f"image/{found[1].decode().lower().replace('jpg', 'jpeg')}")
    return Image(media_type, Raw(b'"' + memoryview(url)[found.end() :]), detail)


def data_url(image: Image[Raw]) -> Raw:
    return joined([Raw(f'"data:{image.media_type};base64,"'), image.data])
