"""The shape of a request. request_rules.py has what a shape cannot say."""

from collections.abc import Iterator
from typing import Annotated, Generic, Literal

import msgspec

from provider_bridge.protocol import limits, raw_json
from provider_bridge.protocol.blocks import Block, Image, String, Text, ToolResult
from provider_bridge.protocol.records import ABSENT, Name, Record, Size

Filled = Annotated[str, msgspec.Meta(min_length=1)]
Temperature = Annotated[float, msgspec.Meta(ge=0, le=2)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Penalty = Annotated[float, msgspec.Meta(ge=-2, le=2)]
Stops = Annotated[list[Filled], msgspec.Meta(max_length=64)]
Purpose = Literal["session-title", "compaction"]


class Strict(Record, forbid_unknown_fields=True):
    pass


class FromUser(Strict, tag_field="kind", tag="user"):
    pass


class FromPlugin(Strict, tag_field="kind", tag="plugin"):
    plugin: Filled


class FromTool(Strict, tag_field="kind", tag="tool"):
    call_id: Filled


class FromModel(Strict, tag_field="kind", tag="model"):
    provider: Filled
    model: Filled
    replay_state: msgspec.Raw = ABSENT


class Message(Strict, Generic[String]):
    id: Filled
    role: Literal["system", "user", "assistant"]
    content: list[Block[String]]
    source: FromUser | FromPlugin | FromTool | FromModel


class Tool(Strict):
    name: Name
    description: str
    parameters: msgspec.Raw
    strict: bool | None = None


class NamedTool(Strict):
    name: Name


class ResponseFormat(Strict):
    """The answer is JSON: any object, or one that fits `schema`."""

    schema: msgspec.Raw = ABSENT
    name: Name | None = None
    description: str | None = None
    strict: bool | None = None


class Request(Strict, Generic[String]):
    provider: Name
    model: Name
    messages: Annotated[list[Message[String]], msgspec.Meta(min_length=1)]
    instance_id: str | None = None
    system: str | None = None
    tools: Annotated[list[Tool], msgspec.Meta(max_length=limits.TOOLS)] | None = None
    temperature: Temperature | None = None
    max_tokens: Size | None = None
    stop: Stops | None = None
    reasoning_effort: Name | None = None
    purpose: Purpose | None = None
    # Not every route takes these: see capabilities.py.
    tool_choice: Literal["auto", "none", "required"] | NamedTool | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    top_p: Fraction | None = None
    top_k: Size | None = None
    seed: int | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None

    def release(self) -> None:
        """Let go of the parts that are long, or that keep the caller's whole body in memory."""
        self.messages, self.system, self.tools, self.response_format = [], None, None, None


RawRequest = Request[msgspec.Raw]  # as the daemon holds it
RawMessage = Message[msgspec.Raw]


def text_of(blocks: list[Block[msgspec.Raw]]) -> msgspec.Raw:
    """The visible text, tool results included. An API that takes images sends `images_of` too."""
    if len(blocks) == 1 and type(blocks[0]) is Text:
        return blocks[0].text
    visible = (block for block in blocks if isinstance(block, Text | ToolResult))
    return raw_json.joined([block.text if isinstance(block, Text) else text_of(block.content) for block in visible])


def images_of(blocks: list[Block[msgspec.Raw]]) -> Iterator[Image[msgspec.Raw]]:
    """Those in tool results included."""
    for block in blocks:
        if type(block) is Image:
            yield block
        elif type(block) is ToolResult:
            yield from images_of(block.content)
