"""The `tariffs` section."""

from collections.abc import Collection, Iterator, Mapping
from urllib.parse import unquote

from provider_bridge.apis.routes import Route
from provider_bridge.protocol.identities import usage_id
from provider_bridge.settings.masking import masked, masked_model
from provider_bridge.settings.schema import Tariff, Tariffs
from provider_bridge.settings.values import Value, near_miss, nearest

_USAGE_PREFIX = usage_id("")
_PRICES = ("input", "output", "cacheRead", "cacheWrite")


def read_tariffs(section: Value) -> tuple[Tariffs, list[Value]]:
    """The prices, and the entries that gave them."""
    tariffs: Tariffs = {}
    sources = []
    for provider in section.mapping().values():
        for entry in provider.mapping().values():
            if entry.key() in _PRICES and isinstance(entry.content, str):
                raise provider.error("holds prices; nest the provider, then the model: `PROVIDER: {MODEL: {input: 1}}`")
            identity = (usage_id(_provider_id(provider)), entry.key())
            if identity in tariffs:
                raise entry.error("is already priced under the provider's other name; keep one")
            entry.only(_PRICES)
            tariffs[identity] = Tariff(
                input=entry["input"].price(),
                output=entry["output"].price(),
                cache_read=entry["cacheRead"].price(),
                cache_write=entry["cacheWrite"].price(),
            )
            sources.append(Value(entry.origin, ("tariffs", *identity), entry.content))
    return tariffs, sources


def tariff_warnings(section: Value, routes: Mapping[str, Route], skipped: Collection[str]) -> Iterator[str]:
    """Prices that no call would get. A provider unlike any route may be DSH's, which the config file does not list."""
    for provider in section.mapping().values():
        provider_id = _provider_id(provider)
        route = routes.get(provider_id)
        if not route and provider_id not in skipped and (meant := near_miss(provider_id, routes)):
            yield provider.remark(f"names none of model.providers; did you mean `{masked(meant)}`?")
        elif route and not route.discover:
            listed = [model.id for model in route.models]
            for name, entry in provider.mapping().items():
                if name not in listed:
                    hint = f"; did you mean `{masked_model(meant)}`?" if (meant := nearest(name, listed)) else ""
                    yield entry.remark(f"is not among that route's models{hint}")


def _provider_id(provider: Value) -> str:
    """A provider may be named by its own id, or as the ledger names it."""
    name = provider.key()
    return unquote(name.removeprefix(_USAGE_PREFIX)) if name.startswith(_USAGE_PREFIX) else name
