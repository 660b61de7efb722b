"""From a request to the body of a chat completion. It holds no field that the call did not ask for."""

from typing import Any

from msgspec.structs import replace

from provider_bridge.apis import ProviderRequest
from provider_bridge.apis.openai_chat.messages import message_slices
from provider_bridge.apis.openai_chat.options import ChatCompat
from provider_bridge.apis.openai_chat.thinking import thinking_fields
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol import raw_json
from provider_bridge.protocol.capabilities import SAMPLING
from provider_bridge.protocol.requests import RawRequest, ResponseFormat
from provider_bridge.protocol.steps import Steps


def encode(request: RawRequest, route: Route, model: RouteModel) -> Steps[ProviderRequest]:
    compat: ChatCompat = model.compat or route.compat
    fields: dict[str, Any] = {"model": request.model, "stream": True}
    if level := model.effort_for(request, can_turn_off=compat.thinking_format == "deepseek"):
        fields |= thinking_fields(level, model.reasoning_efforts.get(level), compat)
    if compat.supports_usage_in_streaming:
        fields["stream_options"] = {"include_usage": True}
    if request.tools:
        fields |= _tools(request)
    if request.response_format:
        fields["response_format"] = _response_format(request.response_format)
    # OpenAI has no top_k, but local servers and gateways do.
    fields |= {name: value for name in SAMPLING if (value := getattr(request, name)) is not None}
    if max_tokens := request.max_tokens or model.max_tokens:
        fields[compat.max_tokens_field] = max_tokens
    if request.stop:
        fields["stop"] = request.stop
    fields |= routing_fields(compat)
    body = yield from raw_json.with_messages(route.with_extra_body(fields), message_slices(request, compat))
    return ProviderRequest("chat/completions", body)


def routing_fields(compat: ChatCompat) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if compat.open_router_routing:
        fields["provider"] = compat.open_router_routing
    if compat.vercel_gateway_routing:
        fields["providerOptions"] = {"gateway": compat.vercel_gateway_routing}
    return fields


def _tools(request: RawRequest) -> dict[str, Any]:
    fields: dict[str, Any] = {"tools": [{"type": "function", "function": tool} for tool in request.tools or ()]}
    if choice := request.tool_choice:
        fields["tool_choice"] = choice if isinstance(choice, str) else {"type": "function", "function": choice}
    if request.parallel_tool_calls is not None:
        fields["parallel_tool_calls"] = request.parallel_tool_calls
    return fields


def _response_format(wanted: ResponseFormat) -> dict[str, Any]:
    if not wanted.schema:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": replace(wanted, name=wanted.name or "response")}
