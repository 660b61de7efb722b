"""Recognising Ollama behind a route that names another of its APIs."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from provider_bridge.apis import Lookup, ProviderRequest
from provider_bridge.apis.ollama.models import served_models as served_models
from provider_bridge.apis.ollama.request_body import think_value
from provider_bridge.apis.routes import Compat, Route, RouteModel, is_at
from provider_bridge.protocol.capabilities import SAMPLING

NAME = "Ollama"

_PORT = 11434
_OPTION_NAMES = {name: name for name in (*SAMPLING, "stop")} | {"max_tokens": "num_predict"}


class _Version(msgspec.Struct):
    version: str


def guess(route: Route, listed: Sequence[RouteModel]) -> bool:
    url = urlsplit(route.base_url)
    if is_at(route.base_url, "ollama.com"):  # hosted, with each model's whole context
        return False
    names = f"{route.id} {route.display_name} {route.api_key_env} {url.hostname} {url.path}"
    is_named = url.port == _PORT or "ollama" in names.lower()
    if is_named and not listed:
        return True
    # Every id in Ollama's list has a tag, as in qwen3:8b. So have some vendors' ids, but no vendor is on plain HTTP.
    models = listed or route.models
    return bool(models) and all(":" in model.id for model in models) and (is_named or url.scheme == "http")


def native_route(route: Route, api: str) -> Route:
    """`contextWindow` only describes a model in the other APIs. Here it would ask for that much memory."""
    url = urlsplit(route.base_url)
    return replace(
        route,
        api=api,
        base_url=url._replace(path=url.path.removesuffix("/v1")).geturl(),
        compat=Compat(),
        extra_body=_native_extra_body(route.extra_body),
        models=tuple(replace(model, context_window=None, compat=None) for model in route.models),
    )


def confirm() -> Lookup[None]:
    msgspec.json.decode((yield ProviderRequest("api/version")), type=_Version)


def install_command(model: str) -> list[str]:
    return ["ollama", "pull", model]


def _native_extra_body(stated: Mapping[str, Any]) -> dict[str, Any]:
    """An `extraBody` that was written for Ollama's Chat Completions, which ignores the fields that are left out."""
    fields: dict[str, Any] = {"options": {own: stated[name] for name, own in _OPTION_NAMES.items() if name in stated}}
    if isinstance(stop := fields["options"].get("stop"), str):
        fields["options"]["stop"] = [stop]
    if isinstance(effort := stated.get("reasoning_effort"), str):
        fields["think"] = think_value(effort)
    if isinstance(wanted := stated.get("response_format"), dict) and wanted.get("type") != "text":
        described = wanted.get("json_schema")
        fields["format"] = described.get("schema") if isinstance(described, dict) else "json"
    return {name: value for name, value in fields.items() if value != {}}
