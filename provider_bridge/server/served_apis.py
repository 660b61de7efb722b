"""The operations under /v1. A call is relayed when the route speaks the caller's API, and otherwise translated."""

import difflib
from urllib.parse import unquote

from provider_bridge import apis
from provider_bridge.apis.errors import refusal_error
from provider_bridge.apis.incoming import read_request
from provider_bridge.apis.routes import DEFAULT_API
from provider_bridge.broker.admission import Lease
from provider_bridge.broker.broker import Broker
from provider_bridge.protocol.capabilities import Unsupported, drop_hints
from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.records import encode
from provider_bridge.protocol.request_rules import validate
from provider_bridge.protocol.steps import Steps
from provider_bridge.server.http_requests import HttpRequest
from provider_bridge.server.http_responses import json_response
from provider_bridge.server.responders import RelayResponder, TranslatingResponder, error_response
from provider_bridge.settings.masking import masked_model
from provider_bridge.wire.connection import Connection
from provider_bridge.wire.turns import in_turns

MODELS = b"/v1/models"
API_BY_PATH = {path.encode(): name for name, api in apis.APIS.items() for path in api.paths}

_NAME_CHARACTERS = 200
_NAMES_A_STEP = 50


async def call(broker: Broker, caller: Connection, http: HttpRequest, lease: Lease) -> None:
    api_name = API_BY_PATH[http.path]
    api = apis.inbound(api_name)
    incoming = await in_turns(read_request(http.target.decode("latin-1"), http.headers, http.take_body()))
    if not (found := await broker.find(incoming.model)):
        raise await _unknown_model(broker, incoming.model)
    provider, model = found
    if provider.api == api_name:
        relay = api.relay(incoming, model)
        await broker.generate(relay, lease, caller, RelayResponder(http, api, relay))
        return

    request, encoder = await in_turns(api.translate(incoming, model))
    incoming.release()
    await in_turns(validate(request))
    capabilities = provider.capabilities(model.model)
    # Only an API that has a name for it promises to continue a last assistant message.
    if "prefill" in api.FIELD_NAMES and request.messages[-1].role == "assistant" and "prefill" not in capabilities:
        raise Unsupported("prefill", model.id, api.FIELD_NAMES)
    responder = TranslatingResponder(http, api, incoming, encoder, drop_hints(request, capabilities, model))
    try:
        await broker.generate(request, lease, caller, responder)
    except Unsupported as refusal:
        raise Unsupported(refusal.capability, model.id, api.FIELD_NAMES) from None


async def list_models(broker: Broker, caller: Connection, http: HttpRequest, lease: Lease) -> None:
    query = http.target.partition(b"?")[2].decode("latin-1")
    models = list(broker.catalog().by_id.values())
    caller.send(json_response(http, 200, encode(_api_of(http).model_list(models, query))))


async def show_model(broker: Broker, caller: Connection, http: HttpRequest, lease: Lease) -> None:
    model_id = unquote(http.path.removeprefix(MODELS + b"/"))
    if not (model := broker.catalog().find(model_id)):
        raise await _unknown_model(broker, model_id)
    caller.send(json_response(http, 200, encode(_api_of(http).model_entry(model))))


def refuse(http: HttpRequest, refusal: Refused) -> bytes:
    return error_response(http, _api_of(http), refusal_error(refusal), {})


def _api_of(http: HttpRequest) -> apis.Inbound:
    by_header = (name for name, api in apis.APIS.items() if api.header and api.header.encode() in http.headers)
    return apis.inbound(API_BY_PATH.get(http.path) or next(by_header, DEFAULT_API))


async def _unknown_model(broker: Broker, name: str) -> Refused:
    name = name[:_NAME_CHARACTERS]
    parts = [f"There is no model `{masked_model(name)}`. A model is named exactly provider/model."]
    if near := await in_turns(_near_names(name, list(broker.catalog().by_id))):
        parts.append(f"Did you mean {' or '.join(f'`{other}`' for other in near)}?")
    for service in broker.health().services:
        if service.detail and (service.state == "failed" if service.name == "dsh" else service.could_own(name)):
            parts.append(f"{service.name}: {service.detail}")
    return Refused(404, "UNKNOWN_MODEL", " ".join([*parts, "`provider-bridge models` lists them."]), field="model")


def _near_names(name: str, ids: list[str]) -> Steps[list[str]]:
    """Those that hold the model's own part of the name, or else those that are spelled much like it."""
    own_part = name.rpartition("/")[2].lower()
    if holding := sorted((other for other in ids if own_part in other.partition("/")[2].lower()), key=len):
        return holding[:3]
    near: list[str] = []
    for at in range(0, len(ids), _NAMES_A_STEP):
        near = difflib.get_close_matches(name, near + ids[at : at + _NAMES_A_STEP])
        yield
    return near
