"""The price that a call to a model would get now, for `models` and `doctor`."""

import time
from typing import NamedTuple

import msgspec

from provider_bridge.errors import SettingsError
from provider_bridge.protocol.catalog import Catalog, Model
from provider_bridge.protocol.health import Health
from provider_bridge.protocol.identities import usage_id
from provider_bridge.settings.load import load_settings
from provider_bridge.settings.schema import DOLLARS, Settings, Tariff
from provider_bridge.settings.tariffs import find_tariff
from provider_bridge.usage import pricing, rates, wording

LEGEND = "Prices are for a million tokens in/out. ~ is a list price, and * varies by time or length of input."


class Quote(NamedTuple):
    tariff: Tariff
    currency: str | None
    source: str
    varies: bool  # with the time of day or the length of the input

    def as_text(self) -> str:
        """The input and output prices."""
        prices = (self.tariff.input, self.tariff.output)
        text = "/".join("-" if price is None else f"{round(price, 4).normalize():f}" for price in prices)
        return ("~" if self.source == "list" else "") + wording.in_currency(text, self.currency) + "*" * self.varies

    def as_json(self) -> dict[str, object]:
        stated = {key: pricing.as_text(price) for key, price in self.tariff.by_key().items() if price is not None}
        return {**stated, "currency": self.currency, "source": self.source, "varies": self.varies}


def quote_all(config: str | None, socket: str | None, models: list[Model], health: Health) -> list[Quote | None]:
    try:
        settings = load_settings(config, socket)
    except SettingsError:  # health reports it
        return [None] * len(models)
    return quotes_under(settings, models, health)


def quotes_under(settings: Settings, models: list[Model], health: Health) -> list[Quote | None]:
    builtin = {provider: service.builtin_id for provider, service in health.providers().items()}
    return [_quote(settings, model.provider_id, builtin.get(model.provider_id), model.model) for model in models]


def with_prices(catalog: Catalog, prices: list[Quote | None]) -> object:
    """The catalog for JSON, with a `price` on each model that has one."""
    plain = msgspec.to_builtins(catalog)
    for model, price in zip(plain["models"], prices, strict=True):
        if price:
            model["price"] = price.as_json()
    return plain


def _quote(settings: Settings, provider: str, builtin_id: str | None, model: str) -> Quote | None:
    if tariff := find_tariff(settings.tariffs, usage_id(provider), model):
        return Quote(tariff, settings.tariff_currency, "tariff", varies=False)
    route = settings.routes.get(provider)
    vendor = rates.vendor_of(route) if route else builtin_id
    if not vendor:
        return None
    from provider_bridge.usage.price_list import list_price  # slow to import

    if not (listed := list_price(vendor, model)):
        return None
    now_ms = time.time_ns() // 1_000_000
    return Quote(listed.tariff(now_ms, 0), DOLLARS, "list", listed.varies(now_ms))
