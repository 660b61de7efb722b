"""What calls cost. A call is priced whole or not at all: a partial cost would look like a low one."""

from collections.abc import Iterable, Sequence
from decimal import MAX_PREC, Context, Decimal
from functools import reduce

import msgspec

from provider_bridge.settings.schema import Tariff
from provider_bridge.usage.writer import Series

_EXACT = Context(prec=MAX_PREC)  # the default context rounds to 28 digits
_ZERO = Decimal(0)


def has_cost_per_call(series: Series) -> bool:
    """Its calls each hold their cost, which no one tariff gives."""
    return series.source in ("provider", "list") and series.tariff.input is None


def can_count(tariff: Tariff, currency: str | None, budget_currency: str | None) -> bool:
    """Whether a cost budget can count calls at this price. Free is free in any currency."""
    prices = (tariff.input, tariff.output)
    return None not in prices and (currency == budget_currency or not any(prices))


def with_hour_cache_writes(series: Series, tokens: Sequence[int | None], hourly: int) -> tuple[Series, int | None]:
    """A list-priced call's series, and its cost in billionths. Anthropic charges twice the input price for these."""
    tariff = series.tariff
    unpriced = (price is None and count for price, count in zip(msgspec.structs.astuple(tariff), tokens, strict=True))
    if tariff.input is None or tariff.cache_write is None or None in tokens[:2] or any(unpriced):
        return series, None
    extra = min(hourly, tokens[3] or 0) * (2 * tariff.input - tariff.cache_write)
    return msgspec.structs.replace(series, tariff=Tariff()), round(cost(series, tokens, None) * 10**9 + extra * 1000)


def priceable(series: Series) -> str:
    """The SQL condition for a call of this series that has a cost."""
    tariff = series.tariff
    if has_cost_per_call(series):
        return "reported_cost NOTNULL"
    if tariff.input is None or tariff.output is None:
        return "0"
    conditions = ["input_tokens NOTNULL", "output_tokens NOTNULL"]
    if tariff.cache_read is None:
        conditions.append("cache_read_tokens IS NOT TRUE")  # none, or none reported
    if tariff.cache_write is None:
        conditions.append("cache_write_tokens IS NOT TRUE")
    return " AND ".join(conditions)


def cost(series: Series, tokens: Iterable[int | None], reported: int | None) -> Decimal:
    """The cost of priceable calls, given their tokens in the order of the tariff's fields."""
    if has_cost_per_call(series):
        return from_billionths(reported or 0)
    prices = msgspec.structs.astuple(series.tariff)
    total = _ZERO
    for price, count in zip(prices, tokens, strict=True):
        if count:
            total = _EXACT.fma(price, count, total)
    return total.scaleb(-6, _EXACT)


def from_billionths(amount: int) -> Decimal:
    return Decimal(amount).scaleb(-9, _EXACT)


def add(costs: Iterable[Decimal]) -> Decimal:
    return reduce(_EXACT.add, costs, _ZERO)


def as_text(amount: Decimal) -> str:
    """Every digit, with no exponent and no trailing zeros."""
    return f"{amount.normalize(_EXACT):f}"
