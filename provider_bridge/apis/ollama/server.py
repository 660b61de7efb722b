"""Recognising Ollama behind a route that names another of its APIs."""

from collections.abc import Sequence
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from provider_bridge.apis import Lookup, ProviderRequest
from provider_bridge.apis.ollama.models import served_models as served_models
from provider_bridge.apis.ollama.options import native_extra_body
from provider_bridge.apis.routes import Compat, Route, RouteModel, is_at

NAME = "Ollama"

_PORT = 11434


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
        extra_body=native_extra_body(route.extra_body),
        models=tuple(replace(model, context_window=None, compat=None) for model in route.models),
    )


def confirm() -> Lookup[None]:
    msgspec.json.decode((yield ProviderRequest("api/version")), type=_Version)


def install_command(model: str) -> list[str]:
    return ["ollama", "pull", model]
