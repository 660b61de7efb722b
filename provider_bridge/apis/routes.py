"""What an outbound API is told about the route that it calls."""

from typing import Literal

import msgspec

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
    """A provider's endpoint."""

    id: str
    display_name: str
    api: str = "openai-completions"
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
