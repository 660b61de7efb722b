"""The settings in force as rows to print, with no secret in them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from provider_bridge import columns
from provider_bridge.apis.routes import Compat, Route, RouteModel
from provider_bridge.protocol.records import encode
from provider_bridge.settings import switch
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.masking import MASK, masked, masked_model, masked_url
from provider_bridge.settings.schema import Settings
from provider_bridge.settings.values import dotted

Shown = str | int | bool | None
_Stated = Iterator[tuple[tuple[str | int, ...], Shown]]


class Row(NamedTuple):
    path: tuple[str | int, ...]
    value: Shown
    origin: str

    def as_json(self) -> dict[str, Shown]:
        return {"name": dotted(self.path), "value": self.value, "origin": self.origin}


def setting_rows(settings: Settings) -> list[Row]:
    origins = dict(settings.origins)
    if not settings.enabled_pin and not settings.enabled:
        origins["features", "enabled"] = str(switch.marker())
    if shared_limit := origins.get(("nativeProvider", "maxConcurrentRequests")):
        for route in settings.routes:
            origins.setdefault(("model", "providers", route, "maxConcurrentRequests"), shared_limit)
    return [Row(path, value, origins.get(path, "default")) for path, value in _settings(settings)]


def key_rows(settings: Settings, keys: Keys) -> list[Row]:
    """Whether each key that a route names is there, and where."""
    rows = []
    for name in dict.fromkeys(route.api_key_env for route in settings.routes.values() if route.api_key_env):
        source = keys.source(name)
        if source.line:
            shadow = ", over a different value in the environment" if source.shadows_variable else ""
            rows.append(Row((name,), MASK, f"{keys.path}:{source.line}{shadow}"))
        elif source.in_environment:
            rows.append(Row((name,), MASK, "environment"))
        else:
            rows.append(Row((name,), None, f"missing: add {name}=... to {keys.path}"))
    return rows


def table(rows: list[Row], config_file: Path | None) -> Iterator[str]:
    """A line for each row. A route's rows are indented under its name."""
    route: tuple[str | int, ...] = ()
    for path, value, origin in rows:
        name = dotted(path)
        if path[:2] == ("model", "providers"):
            if path[:3] != route:
                route = path[:3]
                yield f"{dotted(route)}:"
            name = f"  {dotted(path[3:])}"
        source = origin.replace(f"{config_file}:", "line ") if config_file else origin
        yield columns.padded(f"{name}: {_shown(value)}", 64) + f"  # {source}"


def _shown(value: Shown) -> str:
    return "(none)" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _settings(settings: Settings) -> _Stated:
    yield ("nativeProvider", "socketPath"), settings.socket_path
    yield ("nativeProvider", "maxConcurrentRequests"), settings.max_concurrent
    yield ("nativeProvider", "requestTimeoutMs"), round(settings.request_timeout * 1000)
    yield ("features", "enabled"), settings.enabled
    yield ("usage", "enabled"), settings.usage_enabled
    yield ("trace",), settings.trace
    yield ("model", "provider"), settings.model_provider
    yield ("model", "route"), settings.default.route and masked(settings.default.route)
    yield ("model", "model"), settings.default.model and masked_model(settings.default.model)
    for route in settings.routes.values():
        for path, value in _route(route, settings.max_concurrent):
            yield ("model", "providers", route.id, *path), value
    for identity, tariff in settings.tariffs.items():
        yield ("tariffs", *identity), _listed(tariff.by_key())
    yield ("currency",), settings.tariff_currency
    for number, budget in enumerate(settings.budgets):
        stated = {"app": budget.app, "provider": budget.provider, "model": budget.model, "per": budget.per}
        yield ("budgets", number), _listed({**stated, budget.measure: budget.limit})


def _route(route: Route, max_concurrent: int) -> _Stated:
    yield ("displayName",), masked(route.display_name)
    yield ("api",), route.api
    yield ("baseURL",), masked_url(route.base_url)
    yield ("apiKeyEnv",), route.api_key_env
    if route.api_key_header:
        yield ("apiKeyHeader",), masked(route.api_key_header)
    for name in route.headers:
        yield ("headers", name), MASK
    yield ("streamIdleTimeoutMs",), round(route.stream_idle_timeout * 1000)
    yield ("maxConcurrentRequests",), route.max_concurrent or max_concurrent
    for name, value in _compat(route.compat).items():
        yield ("compat", name), value
    for name in route.extra_body:
        yield ("extraBody", name), MASK  # some gateways take a key in the body
    yield ("discover",), route.discover
    for index, model in enumerate(route.models):
        yield ("models", index), _model(model, route.compat)


def _compat(compat: Compat) -> dict[str, Shown]:
    return {
        name: value if isinstance(value, Shown) else masked(encode(value).decode())
        for name, value in msgspec.to_builtins(compat).items()
        if value != {}
    }


def _model(model: RouteModel, route_compat: Compat) -> str:
    inherited = _compat(route_compat).items()
    own = (item for item in _compat(model.compat or route_compat).items() if item not in inherited)
    efforts = (level if wire in (None, level) else f"{level}:{wire}" for level, wire in model.reasoning_efforts.items())
    details = {
        "name": masked_model(model.name) if model.name != model.id else None,
        "contextWindow": model.context_window,
        "maxTokens": model.max_tokens,
        "input": model.input and "/".join(model.input),
        "efforts": masked("/".join(efforts)) or None,
        "default effort": model.default_effort and masked(model.default_effort),
        **{name: _shown(value) for name, value in own},
    }
    return f"{masked_model(model.id)} ({_listed(details)})".removesuffix(" ()")


def _listed(details: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in details.items() if value is not None)
