"""From a request to the body of a chat completion. It holds no field that the call did not ask for."""

from typing import Any

import msgspec

from provider_bridge.apis.routes import Compat, Route, RouteModel
from provider_bridge.protocol import raw_json
from provider_bridge.protocol.blocks import Reasoning, Text, ToolCall
from provider_bridge.protocol.failures import failed
from provider_bridge.protocol.requests import (
    FromModel,
    FromPlugin,
    FromTool,
    Message,
    RawMessage,
    RawRequest,
    in_slices,
    split_system,
    text_of,
)
from provider_bridge.protocol.steps import Steps


class _Replayed(msgspec.Struct, rename="camel"):
    extra_content: dict[str, msgspec.Raw]


class _ReplayState(msgspec.Struct):
    response: _Replayed


def completion_body(request: RawRequest, route: Route, model: RouteModel) -> Steps[bytes]:
    compat = route.compat
    fields: dict[str, Any] = {"model": request.model, "stream": True, **_thinking(request, compat, model)}
    if compat.supports_usage_in_streaming:
        fields["stream_options"] = {"include_usage": True}
    if request.tools:
        fields["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if request.temperature is not None:
        fields["temperature"] = request.temperature
    if max_tokens := request.max_tokens or model.max_tokens:
        fields[compat.max_tokens_field] = max_tokens
    if request.stop:
        fields["stop"] = request.stop

    system, conversation = split_system(request)
    system_role = "developer" if compat.supports_developer_role else "system"
    if system:  # as one message, because many chat templates refuse a second
        conversation.insert(0, Message("system", "system", [Text(system)], FromPlugin("system")))
    slices = ([_message(message, route, system_role) for message in part] for part in in_slices(conversation))
    return b"".join((yield from raw_json.with_messages(fields, slices)))


def _thinking(request: RawRequest, compat: Compat, model: RouteModel) -> dict[str, Any]:
    level = request.reasoning_effort or model.default_effort
    if level and level not in model.reasoning_efforts:
        offered = ", ".join(model.reasoning_efforts) or "none"
        raise failed("UNSUPPORTED_REASONING_EFFORT", f"`reasoningEffort` is not one that the model offers: {offered}.")
    if request.purpose == "session-title":
        level = "off"  # a title's few tokens must not go on thinking
    fields: dict[str, Any] = {}
    if level and compat.thinking_format == "deepseek":
        fields["thinking"] = {"type": "disabled" if level == "off" else "enabled"}
        if level == "off":
            return fields
    if level and compat.supports_reasoning_effort and (spelling := model.reasoning_efforts.get(level)):
        fields["reasoning_effort"] = spelling
    return fields


def _message(message: RawMessage, route: Route, system_role: str) -> dict[str, Any]:
    source, content = message.source, text_of(message.content)
    if type(source) is FromTool:
        return {"role": "tool", "tool_call_id": source.call_id, "content": content}
    if message.role != "assistant":
        return {"role": "user" if message.role == "user" else system_role, "content": content}

    fields: dict[str, Any] = {"role": "assistant", "content": content}
    if route.compat.requires_reasoning_content_on_assistant_messages:
        fields["reasoning_content"] = raw_json.joined([b.text for b in message.content if type(b) is Reasoning])
    if calls := [block for block in message.content if type(block) is ToolCall]:
        extra_content = _extra_content(source) if type(source) is FromModel and source.provider == route.id else {}
        fields["tool_calls"] = [_tool_call(call, extra_content.get(call.id)) for call in calls]
    return fields


def _tool_call(call: ToolCall[msgspec.Raw], extra_content: msgspec.Raw | None) -> dict[str, Any]:
    function = {"name": call.name, "arguments": "{}" if raw_json.is_empty(call.arguments) else call.arguments}
    fields: dict[str, Any] = {"id": call.id, "type": "function", "function": function}
    if extra_content:
        fields["extra_content"] = extra_content
    return fields


def _extra_content(source: FromModel) -> dict[str, msgspec.Raw]:
    if not source.replay_state:
        return {}
    try:
        return msgspec.json.decode(source.replay_state, type=_ReplayState).response.extra_content
    except msgspec.ValidationError:
        return {}  # from the time when DSH served this provider
