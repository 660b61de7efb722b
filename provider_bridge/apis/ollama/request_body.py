"""From a request to the body of `POST /api/chat`."""

from collections.abc import Iterator

import msgspec

from provider_bridge.apis.history import Fields, arguments_object, in_slices, marked_as_system, split_system
from provider_bridge.apis.ollama.models import asked_context
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol import raw_json
from provider_bridge.protocol.blocks import Reasoning, ToolCall
from provider_bridge.protocol.capabilities import SAMPLING
from provider_bridge.protocol.requests import FromTool, RawMessage, RawRequest, images_of, text_of
from provider_bridge.protocol.steps import Steps

_SWITCHES = {"true": True, "false": False, "none": False}


def chat_body(request: RawRequest, route: Route, model: RouteModel) -> Steps[bytes]:
    # Left to itself, Ollama cuts a prompt that is too long, and forgets its start once the reply fills the context.
    fields: Fields = {"model": model.id, "stream": True, "truncate": False, "shift": False}
    if level := model.effort_for(request):
        fields["think"] = level != "off" and think_value(model.reasoning_efforts[level] or level)
    if request.tools:
        fields["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if request.response_format:
        fields["format"] = request.response_format.schema or "json"
    options = {name: getattr(request, name) for name in SAMPLING} | {
        "stop": request.stop or None,
        "num_predict": request.max_tokens or model.max_tokens,
        "num_ctx": asked_context(route, model.id),
    }
    if options := {name: value for name, value in options.items() if value is not None}:
        fields["options"] = options
    return (yield from raw_json.with_messages(route.with_extra_body(fields), _message_slices(request)))


def think_value(spelling: str) -> bool | str:
    """Most models only turn thinking on or off. Some take a level's name."""
    return _SWITCHES.get(spelling, spelling)


def _message_slices(request: RawRequest) -> Iterator[list[Fields]]:
    system, conversation = split_system(request)
    if system:
        yield [{"role": "system", "content": system}]
    tool_names: dict[str, str] = {}  # by call id
    for messages in in_slices(conversation):
        yield [_message(message, tool_names) for message in messages]


def _message(message: RawMessage, tool_names: dict[str, str]) -> Fields:
    fields: Fields = {"role": message.role, "content": text_of(message.content)}
    if images := [image.data for image in images_of(message.content)]:
        fields["images"] = images
    if type(message.source) is FromTool:
        call_id = message.source.call_id
        fields |= {"role": "tool", "tool_call_id": call_id, "tool_name": tool_names.get(call_id, "")}
    elif message.role == "system":  # many templates would move it to the start
        fields |= {"role": "user", "content": marked_as_system(fields["content"])}
    elif message.role == "assistant":
        if thoughts := [block.text for block in message.content if type(block) is Reasoning]:
            fields["thinking"] = raw_json.joined(thoughts)
        if calls := [block for block in message.content if type(block) is ToolCall]:
            tool_names |= {call.id: call.name for call in calls}
            fields["tool_calls"] = [_call(index, call) for index, call in enumerate(calls)]
    return fields


def _call(index: int, call: ToolCall[msgspec.Raw]) -> Fields:
    function = {"index": index, "name": call.name, "arguments": arguments_object(call.arguments)}
    return {"id": call.id, "function": function}
