"""Serving Responses."""

from provider_bridge.apis.incoming import IncomingRequest, cannot_honour
from provider_bridge.apis.openai_responses.encoder import ResponsesEncoder
from provider_bridge.apis.openai_responses.relay import ResponsesRelay
from provider_bridge.apis.openai_responses.request_reader import read_request
from provider_bridge.apis.openai_shared import error_body as error_body
from provider_bridge.apis.openai_shared import model_entry as model_entry
from provider_bridge.apis.openai_shared import model_list as model_list
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps

FIELD_NAMES = {
    "images": "input_image",
    "strict": "tools.strict",
    "response_format": "text.format",
    "reasoning_effort": "reasoning.effort",
    "max_tokens": "max_output_tokens",
}


def relay(incoming: IncomingRequest, model: Model) -> ResponsesRelay:
    _refuse_background(incoming)
    return ResponsesRelay(incoming, model)


def translate(incoming: IncomingRequest, model: Model) -> Steps[tuple[RawRequest, ResponsesEncoder]]:
    _refuse_background(incoming)
    return read_request(incoming, model)


def _refuse_background(incoming: IncomingRequest) -> None:
    if bytes(incoming.fields.get("background", b"null")) not in (b"null", b"false"):
        reason = "the call would outlive its connection, and its cost could not be recorded"
        raise cannot_honour("background", reason, "Leave it out, and stream the reply.")
