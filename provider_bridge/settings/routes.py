"""One entry of `model.providers`.

A wrong value is an error in the config file. A route that only asks for more than the daemon supports is skipped
instead, since it may be right for the host or DSH, which read the same entry.
"""

from typing import Any, get_args

from provider_bridge import apis
from provider_bridge.apis.routes import (
    DEFAULT_API,
    RESERVED_FIELDS,
    STREAM_IDLE_SECONDS,
    CacheRetention,
    Compat,
    Modality,
    Route,
    RouteModel,
)
from provider_bridge.settings import endpoints
from provider_bridge.settings.compat import read_compat, unsupported
from provider_bridge.settings.values import Value, near_miss

_ROUTE_KEYS = (
    "displayName", "api", "baseURL", "apiKeyEnv", "apiKeyHeader", "models", "discover", "defaultContextWindow",
    "defaultInput", "reasoning", "thinkingBudgets", "cacheRetention", "headers", "compat", "extraBody",
    "streamIdleTimeoutMs", "maxConcurrentRequests",
)  # fmt: skip
# These set up parts of DSH that the daemon does not have: its retries, catalog, SDK clients and image store.
_IGNORED_KEYS = (
    "retryPolicy", "modelOverrides", "defaultMaxTokens", "transport", "timeoutMs", "websocketConnectTimeoutMs",
    "maxRequestImageBytes", "requestImagePixelBudget", "requestImageMaxBytes",
)  # fmt: skip
_MODEL_KEYS = ("id", "name", "contextWindow", "maxTokens", "input", "reasoningEfforts", "compat")
_THROUGH_DSH = "attach this provider through DSH"


class Unservable(Exception):
    """The route is skipped. The message says why."""


class OtherApi(Unservable):
    """The route is valid, but only DSH can serve it."""


def read_route(route_id: str, entry: Value, url: Value, key: Value) -> Route:
    """`url` and `key` are the entry's own, unless `model` supplies them."""
    api_key_env = key.variable_name()
    api_name = _api_name(entry["api"])
    api = apis.outbound(api_name)
    base_url = endpoints.base_url(url, api)
    defaults = api.default_compat(base_url or "")
    _require_supported(entry, defaults)
    compat = read_compat(entry["compat"], defaults)
    models = _models(entry, compat)
    discover = entry["discover"].boolean(False)
    if not base_url:
        raise Unservable(entry.remark(f"has no baseURL; give it one, or {_THROUGH_DSH}"))
    if not models and not discover:
        raise Unservable(entry.remark("has no models; list them under `models`, or set `discover: true`"))
    return Route(
        id=route_id,
        display_name=entry["displayName"].label() or route_id,
        api=api_name,
        base_url=base_url,
        api_key_env=api_key_env,
        api_key_header=endpoints.key_header(entry["apiKeyHeader"]),
        headers=endpoints.headers(entry["headers"]),
        compat=compat,
        extra_body=_extra_body(entry["extraBody"]),
        default_effort=entry["reasoning"].text(),
        thinking_budgets={
            level: tokens for level, budget in entry["thinkingBudgets"].mapping().items() if (tokens := budget.count())
        },
        cache_retention=entry["cacheRetention"].choice(get_args(CacheRetention)) or "short",
        stream_idle_timeout=entry["streamIdleTimeoutMs"].seconds(STREAM_IDLE_SECONDS),
        max_concurrent=entry["maxConcurrentRequests"].count(),
        discover=discover,
        models=models,
    )


def _api_name(stated: Value) -> str:
    name = stated.text() or DEFAULT_API
    if name in apis.APIS:
        return name
    # DSH's azure-openai-responses and openai-codex-responses look like typing mistakes, but are longer.
    if (meant := near_miss(name, apis.APIS)) and len(name) < len(meant) + 4:
        raise Unservable(stated.remark(f"is unknown; did you mean `{meant}`?"))
    raise OtherApi(stated.remark(f"is not an API that is served directly ({', '.join(apis.APIS)}); {_THROUGH_DSH}"))


def _require_supported(entry: Value, defaults: Compat) -> None:
    remarks = entry.unknown_keys(_ROUTE_KEYS + _IGNORED_KEYS) + unsupported(entry["compat"], defaults)
    for model in entry["models"].array():
        if isinstance(model.content, str):
            raise model.error("must be written `- id: MODEL`")
        remarks += model.unknown_keys(_MODEL_KEYS) + unsupported(model["compat"], defaults)
    if remarks:
        raise Unservable(remarks[0])


def _models(route: Value, compat: Compat) -> tuple[RouteModel, ...]:
    models: dict[str, RouteModel] = {}
    default_effort = route["reasoning"].text()
    default_window, default_input = route["defaultContextWindow"].count(), _modalities(route["defaultInput"])
    for entry in route["models"].array():
        model_id = entry["id"].label()
        if not model_id:
            raise entry.error("needs an id")
        if model_id in models:
            raise entry["id"].error("repeats the id of an earlier model; keep one")
        efforts = _efforts(entry["reasoningEfforts"])
        models[model_id] = RouteModel(
            id=model_id,
            name=entry["name"].label() or model_id,
            context_window=entry["contextWindow"].count() or default_window,
            max_tokens=entry["maxTokens"].count(),
            reasoning_efforts=efforts,
            default_effort=default_effort if default_effort in efforts else None,
            input=_modalities(entry["input"]) or default_input,
            compat=read_compat(entry["compat"], compat) if entry["compat"].mapping() else None,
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


def _modalities(listed: Value) -> tuple[Modality, ...] | None:
    return tuple(filter(None, (item.choice(get_args(Modality)) for item in listed.array()))) or None


def _extra_body(stated: Value) -> dict[str, Any]:
    for name, field in stated.mapping().items():
        if name in RESERVED_FIELDS:
            raise field.error("cannot be set here, because it would change the call's model, messages or reply")
    return {name: field.json() for name, field in stated.mapping().items()}
