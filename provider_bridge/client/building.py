"""A call's arguments, made into a request."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import msgspec

from provider_bridge.client.conversation import Message, user
from provider_bridge.client.exchange import encode_request
from provider_bridge.protocol import requests
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.failures import malformed
from provider_bridge.protocol.records import ABSENT
from provider_bridge.protocol.requests import NamedTool, Purpose, Request, ResponseFormat, Tool
from provider_bridge.protocol.steps import finished

Prompt = str | Message | Mapping[str, Any] | Sequence[Message | Mapping[str, Any]]

_PLACEHOLDER = {"role": "user", "content": ""}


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
    if not isinstance(model, Model):
        provider, _, name = model.partition("/")
        if not (provider and name):
            raise malformed("`model` must be spelled provider/model.")
        model = Model(provider, name, name, provider)
    fields: dict[str, Any] = {**options, "tools": [_tool(tool) for tool in options.get("tools") or ()] or None}
    if (choice := options.get("tool_choice")) not in (None, "auto", "none", "required"):
        fields["tool_choice"] = NamedTool(str(choice))
    schema, strict, json_mode = (fields.pop(option, None) for option in ("schema", "strict", "json_mode"))
    if schema is not None or json_mode:
        encoded = ABSENT if schema is None else msgspec.Raw(encode_request(schema))
        fields["response_format"] = ResponseFormat(encoded, strict=strict)
    return Request(model.provider_id, model.model, _messages(prompt, model), **fields)


def _messages(prompt: Prompt, model: Model) -> list[Message]:
    if isinstance(prompt, str):
        return [user(prompt)]
    entries: list[Any] = [prompt] if isinstance(prompt, requests.Message | Mapping) else list(prompt)
    if all(isinstance(entry, requests.Message) for entry in entries):
        return entries
    # Dicts are read as the daemon reads a chat completion. Placeholders keep the positions right in an error.
    from provider_bridge.apis import incoming
    from provider_bridge.apis.openai_chat import request_reader

    dicts = [_PLACEHOLDER if isinstance(entry, requests.Message) else entry for entry in entries]
    body = bytearray(encode_request({"model": model.id, "messages": dicts}))
    steps = request_reader.read_request(finished(incoming.read_request("", {}, body)), model)
    read: list[Any] = finished(steps).messages  # their text is still JSON, and is sent as it is
    return [entry if isinstance(entry, requests.Message) else other for entry, other in zip(entries, read, strict=True)]


def _tool(tool: Mapping[str, Any]) -> Tool:
    try:
        return msgspec.json.decode(encode_request({"description": "", **tool.get("function", tool)}), type=Tool)
    except msgspec.ValidationError as error:
        raise malformed(f"A tool is a mapping of name, description and parameters: {error}") from None
