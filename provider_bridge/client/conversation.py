"""What a program sends and gets back: messages, options and the assembled reply."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import msgspec

from provider_bridge.protocol import requests
from provider_bridge.protocol.blocks import Reasoning, Text, ToolCall, ToolResult
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import FinishKind, Usage
from provider_bridge.protocol.failures import malformed
from provider_bridge.protocol.requests import FromTool, FromUser, Purpose, Request, Tool

Message = requests.Message[str]
Prompt = str | Sequence[Message]


class Options(TypedDict, total=False):
    system: str | None
    tools: Sequence[Mapping[str, Any]]  # each with name, description and parameters
    temperature: float | None
    max_tokens: int | None
    stop: list[str] | None
    reasoning_effort: str | None
    purpose: Purpose | None
    instance_id: str | None


@dataclass(frozen=True)
class Reply:
    message: Message  # append it to the history to go on
    finish: FinishKind
    usage: Usage | None

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.message.content if isinstance(block, Text))

    @property
    def reasoning(self) -> str:
        return "".join(block.text for block in self.message.content if isinstance(block, Reasoning))

    @property
    def tool_calls(self) -> list[ToolCall[str]]:
        return [block for block in self.message.content if isinstance(block, ToolCall)]


def user(text: str) -> Message:
    return Message(new_message_id(), "user", [Text(text)], FromUser())


def tool_result(call: ToolCall[str], text: str, *, is_error: bool = False) -> Message:
    result = ToolResult(call.id, [Text(text)], is_error or None)
    return Message(new_message_id(), "user", [result], FromTool(call.id))


def new_message_id() -> str:
    return os.urandom(12).hex()


def build_request(prompt: Prompt, model: str | Model, options: Options) -> Request[str]:
    if isinstance(model, Model):
        provider, name = model.provider_id, model.model
    else:
        provider, _, name = model.partition("/")
        if not (provider and name):
            raise malformed("`model` must be spelled provider/model.")
    fields: dict[str, Any] = {**options, "tools": [_tool(tool) for tool in options.get("tools") or ()] or None}
    return Request(provider, name, [user(prompt)] if isinstance(prompt, str) else list(prompt), **fields)


def _tool(tool: Mapping[str, Any]) -> Tool:
    try:
        return msgspec.json.decode(msgspec.json.encode({"description": "", **tool}), type=Tool)
    except msgspec.ValidationError as error:
        raise malformed(f"A tool is a mapping of name, description and parameters: {error}") from None
