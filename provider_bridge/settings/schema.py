"""The settings in force, once options, variables, the config file and defaults are resolved."""

from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from provider_bridge.apis.routes import Route
from provider_bridge.protocol.catalog import DEFAULT_TAG, Model

MAX_CONCURRENT = 64
REQUEST_SECONDS = 3600.0
DOLLARS = "USD"  # the currency of list prices, and of the costs that providers report
PRICE_KEYS = ("input", "output", "cacheRead", "cacheWrite")  # a tariff's fields, as the config file spells them

Per = Literal["hour", "day", "week", "month"]
Measure = Literal["cost", "tokens", "calls"]


class Tariff(msgspec.Struct, frozen=True, kw_only=True):
    """The price of a million tokens; None is unknown."""

    input: Decimal | None = None
    output: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None

    @classmethod
    def of(cls, prices: Iterable[Decimal | None]) -> "Tariff":
        return cls(**dict(zip(cls.__struct_fields__, prices, strict=False)))

    def by_key(self) -> dict[str, Decimal | None]:
        return dict(zip(PRICE_KEYS, msgspec.structs.astuple(self), strict=True))


Tariffs = dict[tuple[str, str], Tariff]  # by (usage id of the provider, model), where a model may hold *


class Selector(msgspec.Struct, frozen=True):
    """Picks calls. None matches every call."""

    app: str | None = None
    provider: str | None = None
    model: str | None = None  # alone or as provider/model; it may hold *


class Budget(Selector, frozen=True, kw_only=True):
    per: Per
    measure: Measure
    limit: Decimal


class DefaultModel(NamedTuple):
    """`model.route` and `model.model`. One that is unset matches any."""

    route: str | None
    model: str | None

    @property
    def name(self) -> str:
        return "/".join(filter(None, self))

    def among(self, models: list[Model]) -> list[Model]:
        own = [m for m in models if self.route in (None, m.provider_id)]
        exact = [m for m in own if self.model in (None, m.model)]
        return exact or [m for m in own if m.model == f"{self.model}{DEFAULT_TAG}"]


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
    default: DefaultModel = DefaultModel(None, None)
    routes: dict[str, Route] = {}
    skipped_routes: dict[str, str] = {}  # id -> why it cannot be served
    routes_for_dsh: frozenset[str] = frozenset()  # skipped routes that are valid, but use an API that only DSH has
    tariffs: Tariffs = {}
    currency: str | None = None  # as stated
    budgets: tuple[Budget, ...] = ()
    warnings: tuple[str, ...] = ()
    origins: dict[tuple[str | int, ...], str] = {}  # a setting's path -> the option, variable or line that gave it

    @property
    def tariff_currency(self) -> str | None:
        """The currency of tariffs and budgets. None when there are tariffs in one that the user has not named."""
        return self.currency or (None if self.tariffs else DOLLARS)
