"""Reads list prices from the data in genai-prices, offline. The daemon runs this module as a program."""

import re
import sys
from datetime import date
from decimal import Decimal
from urllib.parse import urlsplit

import msgspec
from genai_prices import types
from genai_prices.data import providers

from provider_bridge.settings.schema import Tariff
from provider_bridge.usage.rates import ListPrice, Query, Rate

# DSH's built-in providers that bill by the token in dollars, and the list's ids for them. Subscriptions are left out.
_BUILT_IN = {
    "amazon-bedrock": "aws",
    "azure-openai-responses": "azure",
    "cloudflare-workers-ai": "cloudflare",
    "deepseek-official": "deepseek",
    "google-vertex": "google",
    "xai": "x-ai",
} | {
    name: name
    for name in (
        *("anthropic", "cerebras", "deepseek", "fireworks", "google", "groq"),
        *("minimax", "mistral", "moonshotai", "openai", "openrouter", "together"),
    )
}
_HOSTS = {"api.moonshot.ai": "moonshotai"}  # the list gives only the start of this name
_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")  # in the order of a Tariff's fields
_OTHER_CHARGES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")  # which a Tariff cannot hold


def list_price(vendor: str, model_id: str) -> ListPrice | None:
    provider = _provider(vendor)
    model = provider and provider.find_model(model_id, all_providers=providers)
    if not provider or not model:
        return None
    prices = model.prices if isinstance(model.prices, list) else [types.ConditionalPrice(prices=model.prices)]
    rates = [_rate(provider, price, is_free=model.id.endswith(":free")) for price in prices]
    return ListPrice(list(filter(None, rates))) if rates and all(rates) else None


def _provider(vendor: str) -> types.Provider | None:
    url = urlsplit(vendor)
    if known := _BUILT_IN.get(vendor) or _HOSTS.get(url.hostname or ""):
        return next((provider for provider in providers if provider.id == known), None)
    if url.scheme != "https" or "/coding" in url.path:  # a coding plan is a subscription
        return None
    origin = f"https://{url.hostname}"
    for provider in providers:
        # The list's patterns match a prefix, which api.openai.com.example.org also has.
        if (match := re.match(provider.api_pattern, f"{origin}{url.path}/")) and match.end() >= len(origin):
            return provider
    return None


def _rate(provider: types.Provider, price: types.ConditionalPrice, is_free: bool) -> Rate | None:
    amounts = [Decimal(0) if is_free else getattr(price.prices, key) for key in _KEYS]
    if None in amounts[:2] or any(getattr(price.prices, key) for key in _OTHER_CHARGES):
        return None
    starts = {tier.start for amount in amounts if isinstance(amount, types.TieredPrices) for tier in amount.tiers}
    tiers = [(start, Tariff.of(_above(start, amount) for amount in amounts)) for start in sorted({-1, *starts})]
    match price.constraint:
        case None:
            return Rate(tiers)
        case types.StartDateConstraint(since):
            return Rate(tiers, since)
        case types.TimeOfDateConstraint(start, end) if not start.utcoffset() and not end.utcoffset():
            hours = (start.replace(tzinfo=None), end.replace(tzinfo=None))
            # DeepSeek has no peak hours at weekends or on China's public holidays, which the list cannot say.
            return Rate(tiers, hours=hours, days_off=_chinese_holidays() if provider.id == "deepseek" else None)
    return None


def _above(start: int, amount: Decimal | types.TieredPrices | None) -> Decimal | None:
    if isinstance(amount, types.TieredPrices):
        return next((tier.price for tier in reversed(amount.tiers) if tier.start <= start), amount.base)
    return amount


def _chinese_holidays() -> frozenset[date]:
    import holidays

    year = date.today().year
    return frozenset(holidays.country_holidays("CN", years=range(year - 1, year + 3)))


if __name__ == "__main__":
    queries = msgspec.json.decode(sys.stdin.buffer.read(), type=list[Query])
    sys.stdout.buffer.write(msgspec.json.encode([list_price(*query) for query in queries]))
