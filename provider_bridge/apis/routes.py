"""What an outbound API is told about the route that it calls."""

from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from provider_bridge.protocol.failures import failed
from provider_bridge.protocol.requests import RawRequest

DEFAULT_API = "openai-completions"
STREAM_IDLE_SECONDS = 300.0
# No `extraBody` may hold these: they are the conversation, choose the model or a fallback, or reshape the reply.
RESERVED_FIELDS = ("model", "models", "fallbacks", "messages", "input", "stream", "n")
LIST_HEADERS = ("anthropic-beta", "openai-beta")  # a second value adds to the first, and does not replace it

Modality = Literal["text", "image"]
CacheRetention = Literal["none", "short", "long"]


class Compat(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """How an endpoint departs from its API. Each API has a subclass, whose fields are the keys of `compat`.

    A field's type is `bool`, a `Literal` of strings, or any other type that JSON converts to.
    """


class RouteModel(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str
    context_window: int | None = None
    max_tokens: int | None = None
    reasoning_efforts: dict[str, str | None] = {}  # the level a caller picks -> its spelling on the wire
    default_effort: str | None = None
    input: tuple[Modality, ...] | None = None  # None is unknown
    compat: Any = None  # the route's with this model's own keys applied, or None if it has none
    is_described: bool = False  # its server has said what it can do

    @property
    def takes_images(self) -> bool:
        return self.input is None or "image" in self.input

    def effort_for(self, request: RawRequest, can_turn_off: bool = False) -> str | None:
        """None leaves it to the provider. `can_turn_off` is for an endpoint that takes "off" for any model."""
        level = request.reasoning_effort or self.default_effort
        if level and level not in self.reasoning_efforts:
            known = ", ".join(self.reasoning_efforts) or "none"
            raise failed(
                "UNSUPPORTED_REASONING_EFFORT", f"`reasoningEffort` is not one that the model offers: {known}."
            )
        if request.purpose == "session-title":  # a title's few tokens must not go on thinking
            return "off" if can_turn_off or "off" in self.reasoning_efforts else None
        return level


class Route(msgspec.Struct, frozen=True, kw_only=True):
    """A provider's endpoint."""

    id: str
    display_name: str
    api: str = DEFAULT_API
    base_url: str  # http or https, with no trailing slash; it may have a query
    api_key_env: str | None = None
    api_key_header: str | None = None  # where the key goes, in place of the API's own header
    headers: dict[str, str] = {}
    compat: Any  # its API's subclass of Compat
    extra_body: dict[str, Any] = {}
    default_effort: str | None = None  # for the models that have it
    thinking_budgets: dict[str, int] = {}  # tokens by effort, for an API that takes a budget
    cache_retention: CacheRetention = "short"  # for an API whose prompt cache must be asked for
    stream_idle_timeout: float = STREAM_IDLE_SECONDS
    max_concurrent: int | None = None
    discover: bool = False
    models: tuple[RouteModel, ...] = ()

    def __repr__(self) -> str:
        return f"Route({self.id!r})"  # header values are secrets

    def with_extra_body(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A request's fields, and those of `extraBody` that the request does not set, at any depth."""
        return _merged(self.extra_body, fields) if self.extra_body else fields


def _merged(defaults: Mapping[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    shared = (key for key, value in fields.items() if isinstance(value, dict) and isinstance(defaults.get(key), dict))
    return {**defaults, **fields, **{key: _merged(defaults[key], fields[key]) for key in shared}}


def is_at(url: str, *domains: str) -> bool:
    """Whether the URL's host is one of the domains, or under one."""
    return f".{urlsplit(url).hostname}".endswith(tuple(f".{domain}" for domain in domains))


def is_openai(url: str) -> bool:
    return is_at(url, "api.openai.com", "openai.azure.com", "cognitiveservices.azure.com")
