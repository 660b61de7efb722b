"""Calling Ollama's native chat."""

import shlex

from provider_bridge.apis import ProviderRequest
from provider_bridge.apis.ollama.decoder import OllamaDecoder
from provider_bridge.apis.ollama.models import list_models as list_models
from provider_bridge.apis.ollama.request_body import chat_body
from provider_bridge.apis.ollama.server import install_command
from provider_bridge.apis.openai_shared import headers as headers
from provider_bridge.apis.routes import Compat, Route, RouteModel
from provider_bridge.protocol.capabilities import BASIC, SAMPLING, Capabilities
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps

_TEXT_ONLY = BASIC | {*SAMPLING, "response_format"}
_RAISE_CONTEXT = (
    "To raise Ollama's context, give the route `api: ollama` and the model a larger `contextWindow`, "
    "or start Ollama with a larger OLLAMA_CONTEXT_LENGTH."
)


def default_compat(base_url: str) -> Compat:
    return Compat()


def base_path(path: str) -> str:
    if path.endswith("/api/chat"):
        raise ValueError("must end before /api/chat, which is added to it")
    return path.removesuffix("/v1" if path.endswith("/v1") else "/api")


def capabilities(route: Route, model: RouteModel) -> Capabilities:
    """Ollama itself would drop an image that the model cannot see, and answer without it."""
    return _TEXT_ONLY | {"images"} if model.takes_images else _TEXT_ONLY


def encode(request: RawRequest, route: Route, model: RouteModel) -> Steps[ProviderRequest]:
    advice = {
        "CONTEXT_WINDOW_EXCEEDED": _RAISE_CONTEXT,
        "HTTP_404": f"If Ollama does not have the model yet, run `{shlex.join(install_command(model.id))}`.",
    }
    return ProviderRequest("api/chat", (yield from chat_body(request, route, model)), advice=advice)


def decoder(request: RawRequest, reply: ReplyWriter) -> OllamaDecoder:
    return OllamaDecoder(reply)
