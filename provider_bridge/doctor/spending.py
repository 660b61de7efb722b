"""Each budget's progress, and tariffs or budgets that do not do what their writer meant."""

from collections.abc import Iterator
from datetime import date

from provider_bridge.client.blocking import BlockingClient
from provider_bridge.doctor.ledger import fix as ledger_fix
from provider_bridge.errors import BridgeError
from provider_bridge.findings import Finding, edit, fault, ok, warning
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.health import Health
from provider_bridge.protocol.identities import usage_id
from provider_bridge.service.target import Target
from provider_bridge.settings import paths
from provider_bridge.settings.schema import Budget, Selector, Settings
from provider_bridge.usage import advice, database, periods, quotes, reader, spending, wording
from provider_bridge.usage.pricing import can_count

RECENT = "31d"
MODELS_NAMED = 3


def check(target: Target, settings: Settings, health: Health | None) -> Iterator[Finding]:
    if not settings.budgets and not settings.tariffs:
        return
    fix = edit(target.config_path)
    if settings.budgets and not settings.usage_enabled:
        yield fault("budgets", "usage.enabled is false, so every call under a budget is refused.", fix)
        return
    try:
        with reader.snapshot(paths.state_dir(), settings) as ledger:
            recent = periods.Period(periods.boundary(RECENT, date.today(), closing=False))
            _, cells = ledger.cells(ledger.series(Selector()), recent)
            budgets = ledger.budgets()
    except database.LedgerError as error:
        if settings.budgets:  # otherwise the ledger's own finding is enough
            yield fault("budgets", f"Every call under a budget is refused. {error}", ledger_fix(target))
        return

    served = _served(target, health)
    models = None if served is None else [(usage_id(model.provider_id), model.model) for model in served]
    for progress in budgets:
        budget = progress.budget
        message = f"{wording.budget(budget, progress.currency)}: {wording.progress(progress)}."
        if models is not None and not any(spending.covers(budget, budget.app, *model) for model in models):
            yield warning("budget", f"{message} It matches no model that the daemon serves.", fix)
        elif progress.is_spent:
            yield warning("budget", f"{message} Its calls are refused.", fix)
        elif served and health and (refused := _unpriced(budget, served, settings, health)):
            names = ", ".join(refused[:MODELS_NAMED]) + (", ..." if refused[MODELS_NAMED:] else ".")
            yield warning("budget", f"{message} It refuses these models until they have a tariff: {names}", fix)
        else:
            yield ok("budget", message)
    for problem in advice.tariff_problems(settings, models, "model that the daemon serves", cells):
        yield warning("tariffs", problem, fix)


def _unpriced(budget: Budget, served: list[Model], settings: Settings, health: Health) -> list[str]:
    """The models whose cost the budget would have to count, and cannot."""
    if budget.measure != "cost":
        return []
    covered = [
        model for model in served if spending.covers(budget, budget.app, usage_id(model.provider_id), model.model)
    ]
    priced = zip(covered, quotes.quotes_under(settings, covered, health), strict=True)
    currency = settings.tariff_currency
    return [model.id for model, quote in priced if not (quote and can_count(quote.tariff, quote.currency, currency))]


def _served(target: Target, health: Health | None) -> list[Model] | None:
    """None unless the daemon knows every model."""
    if not health or not all(service.has_whole_list for service in health.services):
        return None
    try:
        return BlockingClient(target.socket_path()).catalog().models
    except BridgeError:
        return None
