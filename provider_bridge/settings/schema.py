"""The settings in force, once options, variables, the config file and defaults are resolved."""

from decimal import Decimal
from pathlib import Path

import msgspec

from provider_bridge.apis.routes import Route

MAX_CONCURRENT = 64
REQUEST_SECONDS = 3600.0


class Tariff(msgspec.Struct, frozen=True, kw_only=True):
    """The price of a million tokens; None is unknown."""

    input: Decimal | None = None
    output: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None


Tariffs = dict[tuple[str, str], Tariff]  # by (usage id of the provider, model)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    config_file: Path | None = None  # None when there is none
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
