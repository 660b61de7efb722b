"""Serving Chat Completions."""

from provider_bridge.apis.incoming import IncomingRequest
from provider_bridge.apis.openai_chat.encoder import ChatEncoder
from provider_bridge.apis.openai_chat.relay import ChatRelay, wants_usage
from provider_bridge.apis.openai_chat.request_reader import read_request
from provider_bridge.apis.openai_shared import error_body as error_body
from provider_bridge.apis.openai_shared import model_entry as model_entry
from provider_bridge.apis.openai_shared import model_list as model_list
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps

FIELD_NAMES = {"images": "image_url", "strict": "tools.function.strict"}

relay = ChatRelay


def translate(incoming: IncomingRequest, model: Model) -> Steps[tuple[RawRequest, ChatEncoder]]:
    return (yield from read_request(incoming, model)), ChatEncoder(model, wants_usage(incoming))
