"""A call's arguments, made into a request."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import msgspec

from provider_bridge.client.conversation import Message, user
from provider_bridge.client.dict_messages import from_dict
from provider_bridge.protocol import requests
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.failures import malformed
from provider_bridge.protocol.records import ABSENT, encode
from provider_bridge.protocol.requests import NamedTool, Purpose, Request, ResponseFormat, Tool

Prompt = str | Message | Mapping[str, Any] | Sequence[Message | Mapping[str, Any]]


class Options(TypedDict, total=False):
    system: str | None
    tools: Sequence[Mapping[str, Any]]  # each with name, description and parameters
    tool_choice: str | None  # auto, none, required, or a tool's name
    parallel_tool_calls: bool | None
    schema: Mapping[str, Any] | None  # the JSON Schema that the answer must fit
    strict: bool | None  # OpenAI's strict mode, for `schema`
    json_mode: bool  # the answer is some JSON object
    temperature: float | None
    top_p: float | None
    top_k: int | None
    seed: int | None
    presence_penalty: float | None
    frequency_penalty: float | None
    max_tokens: int | None
    stop: list[str] | None
    reasoning_effort: str | None
    purpose: Purpose | None
    instance_id: str | None


def build_request(prompt: Prompt, model: str | Model, options: Options) -> Request[str]:
    if isinstance(model, Model):
        provider, name = model.provider_id, model.model
    else:
        provider, _, name = model.partition("/")
        if not (provider and name):
            raise malformed("`model` must be spelled provider/model.")
    fields: dict[str, Any] = {**options, "tools": [_tool(tool) for tool in options.get("tools") or ()] or None}
    if (choice := options.get("tool_choice")) not in (None, "auto", "none", "required"):
        fields["tool_choice"] = NamedTool(str(choice))
    schema, strict, json_mode = (fields.pop(option, None) for option in ("schema", "strict", "json_mode"))
    if schema is not None or json_mode:
        encoded = ABSENT if schema is None else msgspec.Raw(encode(schema))
        fields["response_format"] = ResponseFormat(encoded, strict=strict)
    return Request(provider, name, _messages(prompt, provider, name), **fields)


def _messages(prompt: Prompt, provider: str, model: str) -> list[Message]:
    if isinstance(prompt, str):
        return [user(prompt)]
    entries: Iterable[Any] = [prompt] if isinstance(prompt, requests.Message | Mapping) else prompt
    return [
        entry if isinstance(entry, requests.Message) else from_dict(entry, number, provider, model)
        for number, entry in enumerate(entries)
    ]


def _tool(tool: Mapping[str, Any]) -> Tool:
    try:
        return msgspec.json.decode(encode({"description": "", **tool.get("function", tool)}), type=Tool)
    except msgspec.ValidationError as error:
        raise malformed(f"A tool is a mapping of name, description and parameters: {error}") from None
