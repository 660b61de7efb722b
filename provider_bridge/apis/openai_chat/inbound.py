"""Serving Chat Completions."""

from provider_bridge.apis.incoming import IncomingRequest
from provider_bridge.apis.openai_chat.encoder import ChatEncoder
from provider_bridge.apis.openai_chat.errors import error_body as error_body
from provider_bridge.apis.openai_chat.relay import ChatRelay, wants_usage
from provider_bridge.apis.openai_chat.request_reader import read_request
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps

FIELD_NAMES = {"images": "image_url", "strict": "tools.function.strict"}

relay = ChatRelay


def translate(incoming: IncomingRequest, model: Model) -> Steps[tuple[RawRequest, ChatEncoder]]:
    return (yield from read_request(incoming, model)), ChatEncoder(model, wants_usage(incoming))


def model_entry(model: Model) -> dict[str, object]:
    entry: dict[str, object] = {"id": model.id, "object": "model", "created": 0, "owned_by": model.provider_id}
    # As OpenRouter names them, which many clients read.
    return entry | {"name": model.name} | ({"context_length": model.context_window} if model.context_window else {})


def model_list(models: list[Model], query: str) -> object:
    return {"object": "list", "data": [model_entry(model) for model in models]}
