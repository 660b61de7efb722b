"""What has been spent against a budget.

The view `charges` says what each call counts as. A report adds it up. A daemon cannot afford to on every call, so it
puts the budget's calls and period in the table `scopes`, once. Triggers then keep that scope's totals in `spending`,
whichever daemon writes a call.
"""

import sqlite3
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import NamedTuple

from provider_bridge.protocol.catalog import DEFAULT_TAG
from provider_bridge.protocol.identities import USAGE_PREFIX, usage_id
from provider_bridge.settings.schema import Budget, Selector, Settings
from provider_bridge.settings.tariffs import as_glob, matches
from provider_bridge.usage import periods, pricing

_SCOPE = "app, provider, model, start_ms, end_ms"
_TOTALS = f"""SELECT holder, state, currency, count(*) AS calls, total(tokens) AS tokens, total(cost) AS cost
    FROM charges WHERE series IN (
        SELECT id FROM (SELECT *, substr(provider, {len(USAGE_PREFIX) + 1}) || '/' || model AS name FROM series)
        WHERE (?1 ISNULL OR app = ?1 COLLATE NOCASE) AND (?2 ISNULL OR provider = ?2)
        AND (model GLOB ?3 OR name GLOB ?3 OR model GLOB ?3 || '{DEFAULT_TAG}' OR name GLOB ?3 || '{DEFAULT_TAG}')
    ) AND started_ms >= ?4 AND started_ms < ?5 GROUP BY 1, 2, 3"""


class Progress(NamedTuple):
    budget: Budget
    currency: str | None
    spent: Decimal
    reserved: Decimal  # the worst case of the calls that have not ended
    resets_ms: int

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.budget.limit

    @property
    def has_room(self) -> bool:
        return self.spent + self.reserved < self.budget.limit

    @property
    def share(self) -> float:
        return float(self.spent / self.budget.limit) if self.budget.limit else 1.0


def covers(selector: Selector, app: str | None, provider: str, model: str) -> bool:
    """`provider` is a usage id."""
    names = (model, f"{provider.removeprefix(USAGE_PREFIX)}/{model}")
    return (
        (selector.app is None or selector.app.encode().lower() == (app or "").encode().lower())  # as NOCASE is
        and (selector.provider is None or usage_id(selector.provider) == provider)
        and (selector.model is None or any(matches(selector.model, name) for name in names))
    )


def add_up(
    db: sqlite3.Connection, budget: Budget, settings: Settings, now_ms: int, is_alive: Callable[[int], bool]
) -> Progress:
    """A budget's progress, added up from the calls themselves. It writes nothing."""
    scope = _scope(budget, now_ms)
    rows = db.execute(f"SELECT holder, state, currency, {budget.measure} FROM ({_TOTALS})", scope)
    return _progress(budget, settings, rows, is_alive, scope[-1])


def look_up(
    db: sqlite3.Connection, budget: Budget, settings: Settings, now_ms: int, is_alive: Callable[[int], bool]
) -> Progress:
    """A budget's progress from the running totals, which it starts if need be. Call it inside a write transaction."""
    scope = _scope(budget, now_ms)
    found = db.execute(f"SELECT id FROM scopes WHERE ({_SCOPE}) IS (?,?,?,?,?)", scope).fetchone()
    if not found:
        db.execute("DELETE FROM spending WHERE scope IN (SELECT id FROM scopes WHERE end_ms <= ?)", (now_ms,))
        db.execute("DELETE FROM scopes WHERE end_ms <= ?", (now_ms,))
        found = (db.execute(f"INSERT INTO scopes ({_SCOPE}) VALUES (?,?,?,?,?)", scope).lastrowid,)
        db.execute(f"INSERT INTO spending SELECT ?6, * FROM ({_TOTALS})", (*scope, *found))
    rows = db.execute(f"SELECT holder, state, currency, {budget.measure} FROM spending WHERE scope = ?", found)
    return _progress(budget, settings, rows, is_alive, scope[-1])


def _scope(budget: Budget, now_ms: int) -> tuple[str | None, str | None, str, int, int]:
    provider = budget.provider and usage_id(budget.provider)
    return budget.app, provider, as_glob(budget.model or "*"), *periods.around(now_ms, budget.per)


def _progress(
    budget: Budget,
    settings: Settings,
    rows: Iterable[tuple[int, str, str, float]],
    is_alive: Callable[[int], bool],
    resets_ms: int,
) -> Progress:
    is_cost = budget.measure == "cost"
    spent = reserved = 0
    for run, state, currency, amount in rows:
        if not amount or (is_cost and (currency or settings.currency) != settings.tariff_currency):
            continue
        if state != "ended" and is_alive(run):
            reserved += int(amount)
        elif state != "waiting":  # a call that a crash cut short counts at its worst case
            spent += int(amount)
    convert = pricing.from_billionths if is_cost else Decimal
    return Progress(budget, settings.tariff_currency, convert(spent), convert(reserved), resets_ms)
