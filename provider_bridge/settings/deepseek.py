"""DeepSeek's official API, with the models and defaults of DSH's own adapter for it."""

import os

from provider_bridge import apis
from provider_bridge.apis.routes import DEFAULT_API, Route, RouteModel
from provider_bridge.settings import endpoints, variables
from provider_bridge.settings.values import Value

ROUTE = "deepseek"

_URL = "https://api.deepseek.com"
_MODELS = {
    "deepseek-flash": "DeepSeek-Flash",
    "deepseek-v4-flash": "DeepSeek-V4-Flash",  # an older id, which DeepSeek still accepts
    "deepseek-v4-pro": "DeepSeek-V4-Pro",
}


def endpoint(override: Value) -> Value:
    """DSH honours DEEPSEEK_BASE_URL. Ignoring it would send a private gateway's key and prompts to the public API."""
    if override.given:
        return override
    return Value(variables.DEEPSEEK_URL, override.path, os.environ.get(variables.DEEPSEEK_URL))


def official_route(route_id: str, url: Value, key: Value, extra_model: str | None) -> Route:
    names = _MODELS | ({extra_model: extra_model} if extra_model and extra_model not in _MODELS else {})
    api = apis.outbound(DEFAULT_API)
    return Route(
        id=route_id,
        display_name="DeepSeek",
        base_url=endpoints.base_url(url, api) or _URL,
        api_key_env=key.variable_name() or "DEEPSEEK_API_KEY",
        compat=api.default_compat(_URL),
        default_effort="high",
        models=tuple(
            RouteModel(
                id=model,
                name=name,
                context_window=1_000_000,
                max_tokens=256_000,
                reasoning_efforts={"off": None, "low": "low", "high": "high", "max": "max"},
                default_effort="high",
            )
            for model, name in names.items()
        ),
    )


def declared_route(url: Value) -> dict[str, object]:
    """The same route as an entry of `model.providers`, since `provider: deepseek` stops Libre WebUI."""
    route = official_route(ROUTE, endpoint(url), Value("default"), None)
    models = [
        {
            "id": m.id,
            "name": m.name,
            "contextWindow": m.context_window,
            "maxTokens": m.max_tokens,
            "reasoningEfforts": m.reasoning_efforts,
        }
        for m in route.models
    ]
    entry: dict[str, object] = {"displayName": route.display_name, "api": route.api, "baseURL": route.base_url}
    if route.base_url != _URL:  # the default `compat` depends on the host
        entry |= {"compat": {"thinkingFormat": "deepseek", "requiresReasoningContentOnAssistantMessages": True}}
    return entry | {"apiKeyEnv": route.api_key_env, "reasoning": route.default_effort, "models": models}
