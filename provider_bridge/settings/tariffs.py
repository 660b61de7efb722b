"""The `tariffs` section."""

from urllib.parse import unquote

from provider_bridge.protocol.identities import usage_id
from provider_bridge.settings.schema import Tariff, Tariffs
from provider_bridge.settings.values import Value

_USAGE_PREFIX = usage_id("")


def read_tariffs(section: Value) -> tuple[Tariffs, list[Value]]:
    """The prices, and the entries that gave them."""
    tariffs: Tariffs = {}
    sources = []
    for provider in section.mapping().values():
        for entry in provider.mapping().values():
            identity = (_usage_id(provider.key()), entry.key())
            if identity in tariffs:
                raise entry.error("is already priced under the provider's other name; keep one")
            entry.only(("input", "output", "cacheRead", "cacheWrite"))
            tariffs[identity] = Tariff(
                input=entry["input"].price(),
                output=entry["output"].price(),
                cache_read=entry["cacheRead"].price(),
                cache_write=entry["cacheWrite"].price(),
            )
            sources.append(Value(entry.origin, ("tariffs", *identity), entry.content))
    return tariffs, sources


def _usage_id(name: str) -> str:
    """A provider may be named by its own id, or as the ledger names it."""
    return usage_id(unquote(name.removeprefix(_USAGE_PREFIX)) if name.startswith(_USAGE_PREFIX) else name)
