"""Carrying a reply's replay state in an API's opaque field, so that it comes back with the next request."""

import base64
from typing import Generic, TypeVar

import msgspec

from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import Finish
from provider_bridge.protocol.records import encode
from provider_bridge.protocol.requests import FromModel, RawMessage, RawRequest

PREFIX = "provider-bridge.1."  # alone, it marks a signature that no provider made
PREFIX_JSON = f'"{PREFIX}'.encode()  # a body without this holds none of our tokens

T = TypeVar("T")


class State(msgspec.Struct, Generic[T]):
    response: T


def pack(model: Model, finish: Finish) -> str | None:
    if not finish.replay_state:
        return None
    source = FromModel(model.provider_id, model.model, finish.replay_state)
    return PREFIX + base64.urlsafe_b64encode(encode(source)).decode()


def unpack(token: str | None, model: Model) -> FromModel | None:
    """The source of the message that carried `token`, if the route that is now called made it."""
    if not token or not token.startswith(PREFIX):
        return None
    try:
        source = msgspec.json.decode(base64.urlsafe_b64decode(token.removeprefix(PREFIX)).decode(), type=FromModel)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return source if source.provider == model.provider_id else None


def state_of(message: RawMessage, request: RawRequest, decoder: msgspec.json.Decoder[State[T]]) -> T | None:
    """What the model that is now called wants back with a reply of its own."""
    source = message.source
    if type(source) is not FromModel or (source.provider, source.model) != (request.provider, request.model):
        return None
    try:
        return decoder.decode(source.replay_state).response if source.replay_state else None
    except msgspec.ValidationError:
        return None  # from a time when DSH or another API served this provider
