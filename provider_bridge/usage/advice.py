"""Finds tariffs that do not do what their writer meant."""

from collections.abc import Iterable, Iterator

from provider_bridge.protocol.identities import usage_id
from provider_bridge.settings.schema import Settings
from provider_bridge.settings.tariffs import find_tariff, matches
from provider_bridge.usage import wording
from provider_bridge.usage.reader import Cell


def tariff_problems(
    settings: Settings, known: Iterable[tuple[str, str]] | None, kind: str, cells: Iterable[Cell]
) -> Iterator[str]:
    """`known` holds the usage id and name of each model of that `kind`, or is None if they cannot be told."""
    listed = ((usage_id(route.id), model.id) for route in settings.routes.values() for model in route.models)
    models = {*(known or ()), *listed}
    used: dict[tuple[str, str], set[str]] = {}
    for cell in cells if settings.tariffs else ():
        if cell.cache_read_tokens:
            used.setdefault((cell.series.provider, cell.series.model), set()).add("cacheRead")
        if cell.cache_write_tokens:
            used.setdefault((cell.series.provider, cell.series.model), set()).add("cacheWrite")

    for (provider, pattern), tariff in settings.tariffs.items():
        name = wording.label("model", (provider, pattern))
        is_used = any(owner == provider and matches(pattern, model) for owner, model in models)
        if not is_used and known is not None:
            yield f"The tariff for {name} matches no {kind}."
            continue
        needed = {"input", "output"}.union(
            *(keys for model, keys in used.items() if find_tariff(settings.tariffs, *model) is tariff)
        )
        if missing := [key for key, price in tariff.by_key().items() if price is None and key in needed]:
            yield f"The tariff for {name} lacks {' and '.join(missing)}, which its calls need."
