"""The order of precedence: option, then variable, then config file, then default."""

import os
from pathlib import Path

from provider_bridge.errors import SettingsError
from provider_bridge.settings import paths, providers, socket_link, switch, variables
from provider_bridge.settings.budgets import read_budgets
from provider_bridge.settings.schema import MAX_CONCURRENT, REQUEST_SECONDS, DefaultModel, Settings
from provider_bridge.settings.tariffs import read_currency, read_tariffs, tariff_warnings
from provider_bridge.settings.values import Value

_SECTIONS = {
    "nativeProvider": ("socketPath", "maxConcurrentRequests", "requestTimeoutMs"),
    "features": ("enabled", "streaming", "tools", "persistence"),
    "usage": ("enabled",),
    "model": providers.KEYS,
}
_TOP_LEVEL = (*_SECTIONS, "trace", "tariffs", "currency", "budgets", "workspacePath", "sessionStorePath")
_SOCKET_PATH = ("nativeProvider", "socketPath")


def config_path(config: str | None) -> Path:
    """Where the config file is, or would be. Never the working directory, which may be someone else's checkout."""
    if named := config or os.environ.get(variables.SETTINGS):
        return _absolute(named)
    if composition := os.environ.get(variables.COMPOSITION):
        return _absolute(composition).parent / paths.CONFIG_NAME
    return paths.default_config()


def load_settings(config: str | None, socket: str | None) -> Settings:
    config_file = _existing_config(config)
    return resolve(_read(config_file), config_file, socket)


def resolve(root: Value, config_file: Path | None, socket: str | None) -> Settings:
    native, features, usage, model = (root[name].only(keys) for name, keys in _SECTIONS.items())
    socket_path = _socket_override(socket) or native["socketPath"]
    enabled = variables.overridden(features["enabled"])
    trace = variables.overridden(root["trace"])
    direct = providers.Providers(model)
    tariffs, tariff_sources = read_tariffs(root["tariffs"])
    budgets, budget_sources = read_budgets(root["budgets"])
    sources = [*native.mapping().values(), socket_path, enabled, usage["enabled"], trace, root["currency"]]
    return Settings(
        config_file=config_file,
        socket_path=_socket_path(socket_path),
        max_concurrent=native["maxConcurrentRequests"].count() or MAX_CONCURRENT,
        request_timeout=native["requestTimeoutMs"].seconds(REQUEST_SECONDS),
        enabled=enabled.boolean(switch.is_on()),
        enabled_pin=enabled.origin if enabled.text() else None,
        usage_enabled=usage["enabled"].boolean(True),
        trace=trace.boolean(False),
        model_provider=direct.mode,
        default=DefaultModel(direct.default_route, direct.default_model),
        routes=direct.routes,
        skipped_routes=direct.skipped,
        routes_for_dsh=frozenset(direct.for_dsh),
        tariffs=tariffs,
        currency=read_currency(root["currency"]),
        budgets=budgets,
        warnings=(
            *_top_level_warnings(root),
            *variables.warnings(),
            *direct.warnings,
            *tariff_warnings(root["tariffs"], direct.routes, direct.skipped),
        ),
        origins={
            value.path: value.origin
            for value in (*sources, *direct.sources, *tariff_sources, *budget_sources)
            if value.given
        },
    )


def locate_socket(config: str | None, socket: str | None) -> str:
    """The socket that a client should use, even while the config file is broken and the daemon goes on without it."""
    if path := _socket_path(_socket_override(socket) or _stated_socket(_existing_config(config))):
        return path
    raise SettingsError(
        f"the connection is turned off, because {variables.SOCKET} is empty; unset it, or give --socket",
        fix=f"unset {variables.SOCKET}",
    )


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _existing_config(config: str | None) -> Path | None:
    path = config_path(config)
    if os.path.lexists(path):
        return path
    named = {"--config": config} | {name: os.environ.get(name) for name in (variables.SETTINGS, variables.COMPOSITION)}
    for name, given in named.items():
        if given:
            raise SettingsError(f"{path}: no such file, though {name} points to it; `provider-bridge init` writes one")
    return None


def _read(path: Path | None) -> Value:
    if path is None:
        return Value("default")
    from provider_bridge.settings import yaml_file  # importing YAML takes 20 ms

    return yaml_file.parse(yaml_file.read_text(path), path)


def _socket_override(option: str | None) -> Value | None:
    if option is not None:
        if not option.strip():
            raise SettingsError("--socket is empty; give it the socket's path")
        return Value("--socket", _SOCKET_PATH, option)
    if variables.SOCKET in os.environ:
        return Value(variables.SOCKET, _SOCKET_PATH, os.environ[variables.SOCKET])
    return None


def _socket_path(value: Value) -> str | None:
    if path := value.label():
        return os.path.expanduser(path)
    return None if value.origin == variables.SOCKET else paths.default_socket()


def _stated_socket(path: Path | None) -> Value:
    try:
        return _read(path)["nativeProvider"]["socketPath"]
    except SettingsError:
        if path and (running := socket_link.find(path)):
            return Value("the running daemon", _SOCKET_PATH, running)
        raise


def _top_level_warnings(root: Value) -> list[str]:
    sections = {key: section for section, keys in reversed(_SECTIONS.items()) for key in keys if key not in _TOP_LEVEL}
    misplaced = {key: entry for key, entry in root.mapping().items() if key in sections}
    rest = Value(root.origin, (), {key: entry for key, entry in root.mapping().items() if key not in sections})
    return [
        *(entry.remark(f"is ignored here; it belongs under `{sections[key]}`") for key, entry in misplaced.items()),
        *rest.unknown_keys(_TOP_LEVEL),
    ]
