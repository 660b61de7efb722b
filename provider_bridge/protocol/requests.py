"""The shape of a request. request_rules.py has what a shape cannot say."""

from typing import Annotated, Literal

import msgspec

from provider_bridge.protocol.blocks import Block, Text, ToolResult
from provider_bridge.protocol.records import ABSENT, Name, Record, Size

Filled = Annotated[str, msgspec.Meta(min_length=1)]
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


class Message(Strict):
    id: Filled
    role: Literal["system", "user", "assistant"]
    content: list[Block]
    source: FromUser | FromPlugin | FromTool | FromModel


class Tool(Strict):
    name: Name
    description: str
    parameters: msgspec.Raw


class Request(Strict):
    provider: Name
    model: Name
    messages: Annotated[list[Message], msgspec.Meta(min_length=1)]
    instance_id: str | None = None
    system: str | None = None
    tools: list[Tool] | None = None
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    max_tokens: Size | None = None
    stop: Annotated[list[Filled], msgspec.Meta(max_length=64)] | None = None
    reasoning_effort: Name | None = None
    purpose: Purpose | None = None


def text_of(blocks: list[Block]) -> str:
    """The visible text, tool results included."""
    if len(blocks) == 1 and type(blocks[0]) is Text:
        return blocks[0].text
    return "".join(
        block.text if isinstance(block, Text) else text_of(block.content)
        for block in blocks
        if isinstance(block, Text | ToolResult)
    )


def split_system(request: Request) -> tuple[str, list[Message]]:
    """The whole system prompt, which may come as leading messages, and the conversation after it."""
    prompts = [request.system]
    for message in request.messages:
        if message.role != "system":
            break
        prompts.append(text_of(message.content))
    return "\n\n".join(filter(None, prompts)), request.messages[len(prompts) - 1 :]
