"""Calling Responses. Nothing is stored with the provider, so each request carries the whole conversation."""

from typing import Any

from msgspec.structs import asdict

from provider_bridge.apis import ProviderRequest
from provider_bridge.apis.openai_responses.decoder import ResponsesDecoder
from provider_bridge.apis.openai_responses.item_writer import item_slices
from provider_bridge.apis.openai_responses.models import is_openais, is_reasoning
from provider_bridge.apis.openai_responses.models import list_models as list_models
from provider_bridge.apis.openai_responses.options import ResponsesCompat
from provider_bridge.apis.openai_responses.options import base_path as base_path
from provider_bridge.apis.openai_responses.options import default_compat as default_compat
from provider_bridge.apis.openai_shared import headers as headers
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol import raw_json
from provider_bridge.protocol.capabilities import Capabilities
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest, ResponseFormat
from provider_bridge.protocol.steps import Steps

_SAMPLING = ("temperature", "top_p")
_FEWEST_TOKENS = 16  # OpenAI refuses a lower limit


def capabilities(route: Route, model: RouteModel) -> Capabilities:
    compat: ResponsesCompat = model.compat or route.compat
    optional = {
        "images": model.takes_images,
        "strict": compat.supports_strict_mode,
        **dict.fromkeys(_SAMPLING, compat.supports_temperature and not is_reasoning(model.id)),
    }
    return frozenset({"response_format", "tool_choice", "parallel_tool_calls", *filter(optional.get, optional)})


def encode(request: RawRequest, route: Route, model: RouteModel) -> Steps[ProviderRequest]:
    compat: ResponsesCompat = model.compat or route.compat
    fields: dict[str, Any] = {"model": request.model, "stream": True, "store": False}
    fields |= _reasoning(request, compat, model)
    if request.tools:
        fields |= _tools(request, compat)
    if request.response_format:
        fields["text"] = {"format": _format(request.response_format)}
    fields |= {name: value for name in _SAMPLING if (value := getattr(request, name)) is not None}
    if limit := request.max_tokens or model.max_tokens:
        request.max_tokens = max(limit, _FEWEST_TOKENS) if is_openais(model.id) else limit  # the decoder reads it
        fields["max_output_tokens"] = request.max_tokens
    if route.cache_retention == "long" and compat.supports_long_cache_retention:
        fields["prompt_cache_retention"] = "24h"
    body = yield from raw_json.with_messages(route.with_extra_body(fields), item_slices(request, compat), b"input")
    return ProviderRequest("responses", body)


def decoder(request: RawRequest, reply: ReplyWriter) -> ResponsesDecoder:
    return ResponsesDecoder(reply, request.max_tokens)


def _reasoning(request: RawRequest, compat: ResponsesCompat, model: RouteModel) -> dict[str, Any]:
    level, reasons = model.effort_for(request), bool(model.reasoning_efforts) or is_reasoning(model.id)
    asked = {}
    if level and (spelling := model.reasoning_efforts[level]):
        asked["effort"] = spelling
    if reasons and level != "off" and compat.supports_reasoning_summary:
        asked["summary"] = "auto"
    fields: dict[str, Any] = {"reasoning": asked} if asked else {}
    if compat.supports_encrypted_reasoning and (reasons or not is_openais(model.id)):  # OpenAI's others refuse it
        fields["include"] = ["reasoning.encrypted_content"]
    return fields


def _tools(request: RawRequest, compat: ResponsesCompat) -> dict[str, Any]:
    tools = [{"type": "function", **asdict(tool)} for tool in request.tools or ()]
    for tool in tools:
        is_strict = bool(tool.pop("strict"))
        if compat.supports_strict_mode:
            tool["strict"] = is_strict  # left out, it would make every optional argument required
    fields: dict[str, Any] = {"tools": tools}
    if choice := request.tool_choice:
        fields["tool_choice"] = choice if isinstance(choice, str) else {"type": "function", "name": choice.name}
    if request.parallel_tool_calls is not None:
        fields["parallel_tool_calls"] = request.parallel_tool_calls
    return fields


def _format(wanted: ResponseFormat) -> dict[str, Any]:
    if not wanted.schema:
        return {"type": "json_object"}
    stated = {name: value for name, value in asdict(wanted).items() if value}
    return {"type": "json_schema", "name": "response", "strict": False, **stated}
