"""What calls cost. A call is priced whole or not at all: a partial cost would look like a low one."""

from collections.abc import Iterable
from decimal import MAX_PREC, Context, Decimal
from functools import reduce

import msgspec

from provider_bridge.usage.writer import Series

_EXACT = Context(prec=MAX_PREC)  # the default context rounds to 28 digits
_ZERO = Decimal(0)


def priceable(series: Series) -> str:
    """The SQL condition for a call of this series that has a cost."""
    tariff = series.tariff
    if series.source == "provider":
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
    if series.source == "provider":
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
