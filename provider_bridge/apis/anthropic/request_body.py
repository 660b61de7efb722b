"""From a request to a call for a message."""

import msgspec

from provider_bridge.apis import ProviderRequest
from provider_bridge.apis.anthropic.messages import is_blank, written_messages
from provider_bridge.apis.anthropic.options import MessagesCompat, claude_version
from provider_bridge.apis.anthropic.thinking import thinking_fields
from provider_bridge.apis.history import Fields, split_system
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol import raw_json
from provider_bridge.protocol.failures import failed
from provider_bridge.protocol.requests import FromModel, NamedTool, RawRequest, Tool
from provider_bridge.protocol.steps import Steps

SAMPLING = ("temperature", "top_p", "top_k")

_BINDING_BETA = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
_MESSAGES_A_STEP = 128
_SCHEMA = msgspec.json.Decoder(dict[str, msgspec.Raw])


def encode(request: RawRequest, route: Route, model: RouteModel) -> Steps[ProviderRequest]:
    compat: MessagesCompat = model.compat or route.compat
    max_tokens = request.max_tokens or default_max_tokens(model)
    fields: Fields = {"model": request.model, "stream": True, "max_tokens": max_tokens}
    if level := model.effort_for(request):
        fields |= thinking_fields(level, max_tokens, route, model)
    if level != "off" and _forces_a_tool(request):  # the API refuses the two together, and only this one is a hint
        fields.pop("thinking", None)
    if level == "off" or "thinking" not in fields:
        fields |= _sampling(request)
    dropped = [name for name in SAMPLING if fields.get(name) != getattr(request, name)]
    if level and request.reasoning_effort and "thinking" not in fields:
        dropped.append("reasoning_effort")
    if request.tools:
        fields |= _tools(request, compat)
    if wanted := request.response_format:
        if not wanted.schema:
            raise failed("INVALID_REQUEST", "Anthropic's API gives JSON only to a schema. Add one to the request.")
        fields.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": wanted.schema}
    if request.stop:
        fields["stop_sequences"] = request.stop
    system, conversation = split_system(request)
    if system and not is_blank(system):
        fields["system"] = [{"type": "text", "text": system}]
    messages = yield from written_messages(request, conversation, compat)
    if route.cache_retention != "none" and not request.purpose:  # nothing follows a title or a summary
        _set_cache_breakpoints(fields, messages, route, compat)
    headers = {}
    if level != "off" and not _forces_a_tool(request) and _has_bound_thinking(request, compat):
        fields.setdefault("thinking", {"type": "adaptive"})["block_binding"] = {
            "prefix_mismatch_behavior": "drop_block"
        }
        headers = _BINDING_BETA
    slices = (messages[at : at + _MESSAGES_A_STEP] for at in range(0, len(messages), _MESSAGES_A_STEP))
    body = yield from raw_json.with_messages(route.with_extra_body(fields), slices)
    return ProviderRequest("messages", body, headers, dropped=dropped)


def default_max_tokens(model: RouteModel) -> int:
    """The API requires a limit, and refuses one over the model's own. Every Claude since 4 takes 32,000."""
    usual = 32_000 if claude_version(model.id) >= 4 else 8192
    return model.max_tokens or (min(usual, max(model.context_window // 2, 1)) if model.context_window else usual)


def _forces_a_tool(request: RawRequest) -> bool:
    return request.tool_choice not in (None, "auto", "none")


def _has_bound_thinking(request: RawRequest, compat: MessagesCompat) -> bool:
    """From 5.1 on, Claude by default refuses its earlier thinking once a host has edited or compacted the history."""
    sources = (message.source for message in request.messages)
    is_checked = compat.supports_block_binding and claude_version(request.model) >= 5.1
    return is_checked and any(type(source) is FromModel and source.replay_state for source in sources)


def _sampling(request: RawRequest) -> Fields:
    fields: Fields = {"top_k": request.top_k} if request.top_k else {}
    if request.temperature is not None:
        fields["temperature"] = min(request.temperature, 1.0)  # other APIs go up to 2
    if request.top_p is not None and not ("temperature" in fields and claude_version(request.model)):
        fields["top_p"] = request.top_p  # Claude takes only one of the two
    return fields


def _tools(request: RawRequest, compat: MessagesCompat) -> Fields:
    fields: Fields = {"tools": [_tool(tool, compat) for tool in request.tools or ()]}
    stated = request.tool_choice or "auto"
    choice: Fields = {"type": "any" if stated == "required" else stated}
    if isinstance(stated, NamedTool):
        choice = {"type": "tool", "name": stated.name}
    if request.parallel_tool_calls is False and stated != "none":
        choice["disable_parallel_tool_use"] = True
    return fields if choice == {"type": "auto"} else fields | {"tool_choice": choice}


def _tool(tool: Tool, compat: MessagesCompat) -> Fields:
    schema = _SCHEMA.decode(tool.parameters)  # other APIs let it go without saying that this is an object
    fields: Fields = {"name": tool.name, "description": tool.description}
    fields["input_schema"] = tool.parameters if "type" in schema else {"type": "object", **schema}
    if tool.strict:
        fields["strict"] = True
    if compat.supports_eager_tool_input_streaming:  # otherwise a long argument comes all at once, after a long silence
        fields["eager_input_streaming"] = True
    return fields


def _set_cache_breakpoints(fields: Fields, messages: list[Fields], route: Route, compat: MessagesCompat) -> None:
    """The four that the API allows: after the tools, after the system prompt, and after the last two user messages.

    The last writes the cache for the next call. The one before is where the previous call wrote it, which the
    provider would not find if more than 20 blocks have come since.
    """
    is_long = route.cache_retention == "long" and compat.supports_long_cache_retention
    parts = [message["content"] for message in messages[-4:] if message["role"] == "user"]
    parts += [fields.get("system"), compat.supports_cache_control_on_tools and fields.get("tools")]
    for part in filter(None, parts):
        part[-1]["cache_control"] = {"type": "ephemeral", "ttl": "1h"} if is_long else {"type": "ephemeral"}
