"""The settings in force, once options, variables, the document and defaults are resolved."""

from decimal import Decimal
from pathlib import Path
from typing import Literal

import msgspec

MAX_CONCURRENT = 64
REQUEST_SECONDS = 3600.0
STREAM_IDLE_SECONDS = 300.0


class Compat(msgspec.Struct, frozen=True, kw_only=True):
    """How an endpoint departs from OpenAI's API. Defaults that depend on the endpoint are already applied."""

    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    thinking_format: Literal["openai", "deepseek"] = "openai"
    supports_usage_in_streaming: bool = True
    supports_reasoning_effort: bool = True
    supports_developer_role: bool = False
    requires_reasoning_content_on_assistant_messages: bool = False


class RouteModel(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str
    context_window: int | None = None
    max_tokens: int | None = None
    reasoning_efforts: dict[str, str | None] = {}  # the level a caller picks -> its spelling on the wire
    default_effort: str | None = None


class Route(msgspec.Struct, frozen=True, kw_only=True):
    """An OpenAI-compatible endpoint."""

    id: str
    display_name: str
    base_url: str  # http or https, with no trailing slash; it may have a query
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    compat: Compat = Compat()
    stream_idle_timeout: float = STREAM_IDLE_SECONDS
    max_concurrent: int | None = None
    discover: bool = False
    models: tuple[RouteModel, ...] = ()

    def __repr__(self) -> str:
        return f"Route({self.id!r})"  # header values are secrets


class Tariff(msgspec.Struct, frozen=True, kw_only=True):
    """The price of a million tokens; None is unknown."""

    input: Decimal | None = None
    output: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None


Tariffs = dict[tuple[str, str], Tariff]  # by (usage id of the provider, model)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    document: Path | None = None  # None when there is none
    socket_path: str | None = None  # None when the connection is turned off
    max_concurrent: int = MAX_CONCURRENT
    request_timeout: float = REQUEST_SECONDS
    enabled: bool = True
    enabled_pin: str | None = None  # the variable or line that fixes `enabled`; None when the switch decides
    usage_enabled: bool = True
    trace: bool = False
    model_provider: str | None = None
    default_route: str | None = None
    default_model: str | None = None
    routes: dict[str, Route] = {}
    skipped_routes: dict[str, str] = {}  # id -> why it cannot be served
    routes_for_dsh: frozenset[str] = frozenset()  # those of the skipped that are no mistake: they speak another API
    tariffs: Tariffs = {}
    warnings: tuple[str, ...] = ()
    origins: dict[tuple[str | int, ...], str] = {}  # a setting's path -> the option, variable or line that gave it
