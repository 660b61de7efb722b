"""`GET /models`."""

import json
from typing import Any

import msgspec

from provider_bridge.apis import ModelListing, ProviderRequest
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol import limits
from provider_bridge.protocol.records import whole_characters


class _Listed(msgspec.Struct):
    id: Any = None
    name: Any = None
    context_length: Any = None  # OpenRouter, Together
    context_window: Any = None  # Groq
    max_model_len: Any = None  # vLLM


class _List(msgspec.Struct):
    data: list[_Listed] | None


def list_models(route: Route) -> ModelListing:
    body = yield ProviderRequest("models")
    text = whole_characters(json.dumps(json.loads(body.decode(errors="replace")), ensure_ascii=False))
    listed: _List | list[_Listed] = msgspec.json.decode(text, type=_List | list[_Listed])
    entries = listed if isinstance(listed, list) else listed.data or []
    return [_model(entry) for entry in entries if isinstance(entry.id, str) and entry.id.strip()]


def _model(entry: _Listed) -> RouteModel:
    window = entry.context_length or entry.context_window or entry.max_model_len
    return RouteModel(
        id=entry.id,
        name=entry.name if isinstance(entry.name, str) and entry.name.strip() else entry.id,
        context_window=window if type(window) is int and 0 < window <= limits.LARGEST_INTEGER else None,
    )
