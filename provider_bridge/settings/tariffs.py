"""The `tariffs` section, and their `currency`."""

import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from urllib.parse import unquote

from provider_bridge.apis.routes import Route
from provider_bridge.protocol.catalog import DEFAULT_TAG
from provider_bridge.protocol.identities import USAGE_PREFIX, usage_id
from provider_bridge.settings.masking import masked, masked_model
from provider_bridge.settings.schema import PRICE_KEYS, Tariff, Tariffs
from provider_bridge.settings.values import Value, near_miss, nearest


def read_tariffs(section: Value) -> tuple[Tariffs, list[Value]]:
    """The prices, and the entries that gave them."""
    tariffs: Tariffs = {}
    sources = []
    for provider in section.mapping().values():
        for entry in provider.mapping().values():
            if entry.key() in PRICE_KEYS and isinstance(entry.content, str):
                raise provider.error("holds prices; nest the provider, then the model: `PROVIDER: {MODEL: {input: 1}}`")
            identity = (usage_id(plain_provider(provider.key())), entry.key())
            if identity in tariffs:
                raise entry.error("is already priced under the provider's other name; keep one")
            entry.only(PRICE_KEYS)
            tariffs[identity] = Tariff.of(entry[key].price() for key in PRICE_KEYS)
            sources.append(Value(entry.origin, ("tariffs", *identity), entry.content))
    return tariffs, sources


def read_currency(value: Value) -> str | None:
    code = value.text()
    if code and not re.fullmatch(r"[A-Za-z]{3}", code):
        raise value.error("must be a three-letter code such as USD or EUR")
    return code and code.upper()


def find_tariff(tariffs: Tariffs, provider: str, model: str) -> Tariff | None:
    """The model's tariff, or else that of the longest pattern that matches it. `provider` is a usage id."""
    untagged = model.removesuffix(DEFAULT_TAG)
    for name in (model, untagged, untagged + DEFAULT_TAG):
        if own := tariffs.get((provider, name)):
            return own
    patterns = [name for owner, name in tariffs if owner == provider and "*" in name]
    matching = [pattern for pattern in patterns if matches(pattern, model)]
    return tariffs[provider, max(matching, key=len)] if matching else None


def matches(pattern: str, model: str) -> bool:
    """A name is the same with and without its default tag, as it is in a call."""
    glob = as_glob(pattern)
    return fnmatchcase(model, glob) or fnmatchcase(model, glob + DEFAULT_TAG)


def as_glob(pattern: str) -> str:
    """The pattern for fnmatch or SQLite's GLOB. Only * is special, since a model's id may hold [ or ?."""
    pattern = pattern if "*" in pattern else pattern.removesuffix(DEFAULT_TAG)
    return pattern.replace("[", "[[]").replace("?", "[?]")


def tariff_warnings(section: Value, routes: Mapping[str, Route], skipped: Collection[str]) -> Iterator[str]:
    """Warn of prices that no call would get. A name that resembles no route passes, since it may be a DSH provider."""
    for provider in section.mapping().values():
        provider_id = plain_provider(provider.key())
        route = routes.get(provider_id)
        if not route and provider_id not in skipped and (meant := near_miss(provider_id, routes)):
            yield provider.remark(f"names none of model.providers; did you mean `{masked(meant)}`?")
        elif route and not route.discover:
            listed = [model.id for model in route.models]
            for name, entry in provider.mapping().items():
                if not any(matches(name, model) for model in listed):
                    hint = f"; did you mean `{masked_model(meant)}`?" if (meant := nearest(name, listed)) else ""
                    yield entry.remark(f"is not among that route's models{hint}")


def plain_provider(name: str) -> str:
    """The provider's own id, given that or its id in the ledger."""
    return unquote(name.removeprefix(USAGE_PREFIX)) if name.startswith(USAGE_PREFIX) else name
