"""Calling Chat Completions."""

from provider_bridge.apis.openai_chat.decoder import ChatDecoder
from provider_bridge.apis.openai_chat.options import base_path as base_path
from provider_bridge.apis.openai_chat.options import default_compat as default_compat
from provider_bridge.apis.openai_chat.request_body import encode as encode
from provider_bridge.apis.openai_shared import headers as headers
from provider_bridge.apis.openai_shared import list_models as list_models
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.capabilities import BASIC, HINTS, Capabilities
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest

_ALL = BASIC | {*HINTS, "images", "response_format", "strict", "tool_choice"}


def capabilities(route: Route, model: RouteModel) -> Capabilities:
    usual = _ALL if model.takes_images else _ALL - {"images"}
    return usual | {"prefill"} if (model.compat or route.compat).supports_prefill else usual


def decoder(request: RawRequest, reply: ReplyWriter) -> ChatDecoder:
    return ChatDecoder(reply, {tool.name for tool in request.tools or ()})
