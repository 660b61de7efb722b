"""Calling Messages."""

from provider_bridge.apis.anthropic.decoder import MessagesDecoder
from provider_bridge.apis.anthropic.models import list_models as list_models
from provider_bridge.apis.anthropic.options import MessagesCompat
from provider_bridge.apis.anthropic.options import base_path as base_path
from provider_bridge.apis.anthropic.options import default_compat as default_compat
from provider_bridge.apis.anthropic.request_body import SAMPLING
from provider_bridge.apis.anthropic.request_body import encode as encode
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.capabilities import Capabilities
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest

_VERSION = {"anthropic-version": "2023-06-01"}  # the one that gateways know, and the last with `temperature`


def headers(key: str | None) -> dict[str, str]:
    """Anthropic takes the key in either header, and a gateway may read only one."""
    return {**_VERSION, "x-api-key": key, "authorization": f"Bearer {key}"} if key else dict(_VERSION)


def capabilities(route: Route, model: RouteModel) -> Capabilities:
    compat: MessagesCompat = model.compat or route.compat
    has = {
        **dict.fromkeys(("stop", "tool_choice", "parallel_tool_calls"), True),
        **dict.fromkeys(SAMPLING, compat.takes_sampling(model.id)),
        "images": model.takes_images,
        "response_format": compat.takes_schema(model.id),
        "strict": compat.supports_strict_tools,
    }
    return frozenset(filter(has.get, has))


def decoder(request: RawRequest, reply: ReplyWriter) -> MessagesDecoder:
    return MessagesDecoder(reply)
