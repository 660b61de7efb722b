"""A model's list price, which may depend on the date, the time of day and the length of the input."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from urllib.parse import urlsplit

import msgspec

from provider_bridge.apis.routes import Route
from provider_bridge.settings.schema import Tariff

Query = tuple[str, str]  # a base URL or DSH's built-in provider id, and a model

_TIER_FIELDS = ("service_tier", "speed")
_STANDARD_TIERS = (b"null", b'"auto"', b'"default"', b'"standard"', b'"standard_only"', b'"on_demand"')


class Rate(msgspec.Struct, frozen=True):
    """All times are UTC."""

    tiers: list[tuple[int, Tariff]]  # each applies to a whole call with more input tokens than that; in order
    since: date | None = None
    hours: tuple[time, time] | None = None
    days_off: frozenset[date] | None = None  # if given, it does not apply on these days or at weekends

    def applies(self, moment: datetime) -> bool:
        day = moment.date()
        if self.days_off is not None and (day.weekday() >= 5 or day in self.days_off):
            return False
        if self.hours:
            (start, end), now = self.hours, moment.time()
            return start <= now < end if start <= end else not end <= now < start
        return self.since is None or day >= self.since


class ListPrice(msgspec.Struct, frozen=True):
    rates: list[Rate]  # the last that applies wins, and the first is the default

    def tariff(self, instant_ms: int, input_tokens: int) -> Tariff:
        """`input_tokens` includes cached input."""
        rate = self.rates[0]
        if len(self.rates) > 1:
            moment = datetime.fromtimestamp(instant_ms // 1000, UTC)
            rate = next((later for later in reversed(self.rates) if later.applies(moment)), rate)
        return next(tariff for above, tariff in reversed(rate.tiers) if input_tokens > above)

    def varies(self, instant_ms: int) -> bool:
        """Whether some call in the week from then would get another price."""
        instants = range(instant_ms, instant_ms + 7 * 24 * 3_600_000, 3_600_000)
        return len({self.tariff(instant, tokens) for instant in instants for tokens in (0, 2**32)}) > 1


def is_standard_tier(fields: Mapping[str, object]) -> bool:
    """Whether list prices hold for a request with these fields. A faster or slower tier has prices of its own."""
    return all(msgspec.json.encode(fields[name]) in _STANDARD_TIERS for name in _TIER_FIELDS if name in fields)


def vendor_of(route: Route) -> str | None:
    """The part of a base URL that tells whose it is. No vendor serves plain HTTP, so a local server has none."""
    if not is_standard_tier(route.extra_body):  # so that no list price is found
        return None
    url = urlsplit(route.base_url)
    return f"https://{url.hostname}{url.path}" if url.scheme == "https" and url.port in (None, 443) else None
