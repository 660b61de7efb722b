"""The `budgets` section."""

from decimal import Decimal
from typing import get_args

from provider_bridge.protocol.identities import app_name
from provider_bridge.settings.schema import Budget, Measure, Per
from provider_bridge.settings.tariffs import plain_provider
from provider_bridge.settings.values import Value

_MEASURES: tuple[Measure, ...] = get_args(Measure)
_PERIODS: tuple[Per, ...] = get_args(Per)


def read_budgets(section: Value) -> tuple[tuple[Budget, ...], list[Value]]:
    """A budget for each limit, and the entries that gave them. Any mistake is an error, since it would lift a limit."""
    budgets: list[Budget] = []
    sources = []
    for entry in section.array():
        entry.only(("app", "provider", "model", "per", *_MEASURES))
        for value in entry.mapping().values():
            if not value.text():
                raise value.error("is empty; give it a value, or remove it")
        if not (per := entry["per"].choice(_PERIODS)):
            raise entry.error(f"needs `per`, one of {', '.join(_PERIODS)}")
        if not (measures := [measure for measure in _MEASURES if entry[measure].given]):
            raise entry.error("needs a limit: `cost`, `tokens` or `calls`")
        app, provider, model = (entry[key].label() for key in ("app", "provider", "model"))
        for key in ("app", "provider"):
            if "*" in (entry[key].text() or ""):
                raise entry[key].error(f"cannot hold *; leave it out to cover every {key}")
        app, provider = app and app_name(app), provider and plain_provider(provider)
        for measure in measures:
            sources.append(Value(entry.origin, ("budgets", len(budgets)), entry.content))
            budgets.append(Budget(app, provider, model, per=per, measure=measure, limit=_limit(entry, measure)))
    return tuple(budgets), sources


def _limit(entry: Value, measure: Measure) -> Decimal:
    value = entry[measure]
    return Decimal((value.price() if measure == "cost" or value.text() == "0" else value.count()) or 0)
