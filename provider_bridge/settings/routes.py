"""One entry of `model.providers`.

A wrong value is an error in the document. A route that only asks for more than the daemon offers is unservable
instead, since it may be right for the host or DSH, which read the same entry.
"""

from provider_bridge.apis.routes import STREAM_IDLE_SECONDS, Compat, Route, RouteModel
from provider_bridge.settings import endpoints
from provider_bridge.settings.values import Value, near_miss

_ROUTE_KEYS = (
    "displayName",
    "api",
    "baseURL",
    "apiKeyEnv",
    "models",
    "discover",
    "reasoning",
    "headers",
    "compat",
    "streamIdleTimeoutMs",
    "maxConcurrentRequests",
    "retryPolicy",
)
_MODEL_KEYS = ("id", "name", "contextWindow", "maxTokens", "reasoningEfforts")
_COMPAT_KEYS = (
    "maxTokensField",
    "thinkingFormat",
    "supportsUsageInStreaming",
    "supportsReasoningEffort",
    "supportsDeveloperRole",
    "requiresReasoningContentOnAssistantMessages",
)
_API = "openai-completions"
_THROUGH_DSH = "attach this provider through DSH"


class Unservable(Exception):
    """Why a route is skipped."""


class OtherApi(Unservable):
    """The route is sound, but only DSH can serve it."""


def read_route(route_id: str, entry: Value, url: Value, key: Value) -> Route:
    """`url` and `key` are the entry's own, unless `model` supplies them."""
    api_key_env = key.variable_name()
    _require_supported(entry)
    base_url = endpoints.base_url(url)
    models = _models(entry["models"], entry["reasoning"].text())
    discover = entry["discover"].boolean(False)
    if not base_url:
        raise Unservable(entry.remark(f"has no baseURL; give it one, or {_THROUGH_DSH}"))
    if not models and not discover:
        raise Unservable(entry.remark("has no models; list them under `models`, or set `discover: true`"))
    return Route(
        id=route_id,
        display_name=entry["displayName"].label() or route_id,
        base_url=base_url,
        api_key_env=api_key_env,
        headers=endpoints.headers(entry["headers"]),
        compat=_compat(entry["compat"], endpoints.usual_compat(base_url)),
        stream_idle_timeout=entry["streamIdleTimeoutMs"].seconds(STREAM_IDLE_SECONDS),
        max_concurrent=entry["maxConcurrentRequests"].count(),
        discover=discover,
        models=models,
    )


def _require_supported(entry: Value) -> None:
    if (api := entry["api"].text() or _API) != _API:
        if near_miss(api, [_API]):
            raise Unservable(entry["api"].remark(f"is unknown; did you mean `{_API}`?"))
        raise OtherApi(entry["api"].remark(f"is not {_API}, the only API served directly; {_THROUGH_DSH}"))
    unknown = entry.unknown_keys(_ROUTE_KEYS) + entry["compat"].unknown_keys(_COMPAT_KEYS)
    for model in entry["models"].array():
        if isinstance(model.content, str):
            raise model.error("must be written `- id: MODEL`")
        unknown += model.unknown_keys(_MODEL_KEYS)
    if unknown:
        raise Unservable(unknown[0])
    thinking = entry["compat"]["thinkingFormat"]
    if thinking.text() not in (None, "openai", "deepseek"):
        raise Unservable(thinking.remark(f"is neither openai nor deepseek; choose one, or {_THROUGH_DSH}"))


def _models(listed: Value, default_effort: str | None) -> tuple[RouteModel, ...]:
    models: dict[str, RouteModel] = {}
    for entry in listed.array():
        model_id = entry["id"].label()
        if not model_id:
            raise entry.error("needs an id")
        if model_id in models:
            raise entry["id"].error("repeats the id of an earlier model; keep one")
        efforts = _efforts(entry["reasoningEfforts"])
        models[model_id] = RouteModel(
            id=model_id,
            name=entry["name"].label() or model_id,
            context_window=entry["contextWindow"].count(),
            max_tokens=entry["maxTokens"].count(),
            reasoning_efforts=efforts,
            default_effort=default_effort if default_effort in efforts else None,
        )
    return tuple(models.values())


def _efforts(levels: Value) -> dict[str, str | None]:
    if levels.content in ("false", "False", "FALSE"):  # DSH's spelling for a model that does not reason
        return {}
    efforts: dict[str, str | None] = {}
    for level, spelling in levels.mapping().items():
        efforts[spelling.key()] = spelling.label()
        if level != "off" and not spelling.text():
            raise spelling.error("needs its spelling on the wire, as in `high: high`; only `off` may be empty")
    return efforts


def _compat(stated: Value, usual: Compat) -> Compat:
    return Compat(
        max_tokens_field=stated["maxTokensField"].choice(("max_tokens", "max_completion_tokens"))
        or usual.max_tokens_field,
        thinking_format=stated["thinkingFormat"].choice(("openai", "deepseek")) or usual.thinking_format,
        supports_usage_in_streaming=stated["supportsUsageInStreaming"].boolean(usual.supports_usage_in_streaming),
        supports_reasoning_effort=stated["supportsReasoningEffort"].boolean(usual.supports_reasoning_effort),
        supports_developer_role=stated["supportsDeveloperRole"].boolean(usual.supports_developer_role),
        requires_reasoning_content_on_assistant_messages=stated["requiresReasoningContentOnAssistantMessages"].boolean(
            usual.requires_reasoning_content_on_assistant_messages
        ),
    )
