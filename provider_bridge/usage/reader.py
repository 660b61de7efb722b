"""Reads the ledger, and never writes to it. SQLite adds up each series and slot, so Python handles no single call."""

import heapq
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from provider_bridge.settings.schema import Selector, Settings, Tariff
from provider_bridge.settings.tariffs import find_tariff
from provider_bridge.usage import database, periods, pricing, runs, spending
from provider_bridge.usage.periods import Period, Slot
from provider_bridge.usage.writer import SERIES_COLUMNS, Series

TIMEOUT = 5.0  # seconds


class Cell(NamedTuple):
    """The calls of one series in one slot. A sum is None when no call reported that count."""

    series: Series
    slot: Slot
    cost: Decimal | None  # in the series' currency
    calls: int
    priced: int
    reported: int  # calls with any count at all
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    total_tokens: int | None
    timed_tokens: int | None  # the output of the calls that succeeded
    timed_ms: int | None  # and how long those that reported it took
    # Lists with commas, left as text until a figure needs them:
    failure_codes: str | None  # one for each call that failed
    durations_ms: str | None  # one for each call that succeeded
    first_tokens_ms: str | None


class Call(NamedTuple):
    started_ms: int
    series: Series
    cost: Decimal | None
    outcome: str  # or "running"
    code: str | None
    duration_ms: int | None
    first_token_ms: int | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None


# A row with no duration is a call that has not ended: it is waiting, is running, or was cut short by a crash.
_ENDED = "(duration_ms NOTNULL OR outcome != 'waiting' AND NOT is_alive(run))"
_IN_RANGE = "FROM calls WHERE series = ? AND started_ms >= ? AND started_ms < ?"

# The counts are disjoint, so their sum holds cached input once, whatever a provider means by its own total.
# CROSS JOIN keeps the slots outermost, so that each group is one range of calls and nothing is sorted.
_CELLS = f"""SELECT
    slots.id, {{reported_cost}},
    count(*),
    count(*) FILTER (WHERE {{priceable}}),
    count(coalesce(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, total_tokens, reported_cost)),
    sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(reasoning_tokens),
    sum(ifnull(input_tokens + output_tokens + ifnull(cache_read_tokens, 0) + ifnull(cache_write_tokens, 0),
               total_tokens)),
    sum(output_tokens) FILTER (WHERE outcome = 'succeeded'),
    sum(duration_ms) FILTER (WHERE outcome = 'succeeded' AND output_tokens NOTNULL),
    group_concat(ifnull(code, 'OTHER')) FILTER (WHERE outcome = 'failed'),
    group_concat(duration_ms) FILTER (WHERE outcome = 'succeeded'),
    group_concat(first_token_ms) FILTER (WHERE outcome = 'succeeded')
    FROM slots CROSS JOIN calls
    WHERE slots.end_ms > ? AND slots.start_ms <= ?
        AND series = ? AND started_ms >= slots.start_ms AND started_ms < slots.end_ms AND {_ENDED}
    GROUP BY slots.id"""

_PRICED_TOKENS = f"""SELECT sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens)
    {_IN_RANGE} AND {{priceable}}"""

_LATEST = f"""SELECT started_ms, {{priceable}}, reported_cost,
    iif({_ENDED}, outcome, 'running'), iif({_ENDED}, code, NULL), duration_ms, first_token_ms,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens
    {_IN_RANGE} AND outcome != 'waiting' ORDER BY started_ms DESC, serial DESC LIMIT ?"""


@contextmanager
def snapshot(state_dir: Path, settings: Settings) -> Iterator["Snapshot"]:
    """The ledger as it is now, whatever daemons write meanwhile."""
    path = state_dir / database.FILE_NAME
    try:
        with ExitStack() as stack:
            mode = "ro" if path.exists() else "memory"
            db, twin = (stack.enter_context(closing(database.connect(path, mode, TIMEOUT))) for _ in range(2))
            before = twin.execute("PRAGMA data_version").fetchone()
            db.execute("BEGIN")
            is_older = database.version_of(db) < len(database.MIGRATIONS)
            twin.execute("BEGIN")
            # A second connection halves the time, but only helps if nothing was written between their first reads.
            connections = [db, twin] if twin.execute("PRAGMA data_version").fetchone() == before else [db]
            if is_older:  # an older daemon may still be writing to the file, so migrate a temporary copy
                copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
                connections = [stack.enter_context(closing(copy))]
                db.backup(copy)
                database.migrate(copy)
            yield Snapshot(connections, settings, cache(partial(runs.is_alive, state_dir / runs.FILE_NAME)))
    except database.ERRORS as error:
        raise database.LedgerError(f"Cannot read {path}: {database.cause(error)}.") from None


class Snapshot:
    def __init__(
        self, connections: list[sqlite3.Connection], settings: Settings, is_alive: Callable[[int], bool]
    ) -> None:
        self._connections = connections
        self._db = connections[0]
        self._settings = settings
        self._is_alive = is_alive
        for db in connections:
            db.create_function("is_alive", 1, is_alive)

    def series(self, selector: Selector, reprice: bool = False) -> dict[int, Series]:
        """With `reprice`, today's tariffs replace those recorded, and any other price."""
        settings = self._settings
        found = {}
        for row in self._db.execute(f"SELECT id, {SERIES_COLUMNS} FROM series"):
            series_id, provider, model, purpose, app, currency, source, *prices = row
            if not spending.covers(selector, app, provider, model):
                continue
            tariff = Tariff.of(price and Decimal(price) for price in prices)
            if reprice and (current := find_tariff(settings.tariffs, provider, model)):
                tariff, currency, source = current, None, "tariff"
            elif reprice and source == "tariff":
                tariff, source = Tariff(), None
            found[series_id] = Series(provider, model, purpose, app, tariff, currency or settings.currency, source)
        return found

    def cells(self, series: dict[int, Series], period: Period) -> tuple[list[Slot], list[Cell]]:
        """The slots from the period's first call to its last, and their cells."""
        spans = {series_id: span for series_id in series if (span := self._span(series_id, period))}
        if not spans:
            return [], []
        slots = periods.slots(min(first for first, _ in spans.values()), max(last for _, last in spans.values()))
        unread = iter(spans.items())
        sums: dict[int, list[Any]] = {}

        def add_up(db: sqlite3.Connection) -> None:
            db.execute("CREATE TEMP TABLE slots (id INTEGER PRIMARY KEY, start_ms INTEGER, end_ms INTEGER)")
            db.executemany("INSERT INTO slots VALUES (?,?,?)", ((n, *slot[1:]) for n, slot in enumerate(slots)))
            for series_id, span in unread:
                one = series[series_id]
                reported_cost = "sum(reported_cost)" if pricing.has_cost_per_call(one) else "NULL"
                query = _CELLS.format(priceable=pricing.priceable(one), reported_cost=reported_cost)
                sums[series_id] = db.execute(query, (*span, series_id)).fetchall()
            db.execute("DROP TABLE slots")

        with ThreadPoolExecutor() as threads:
            list(threads.map(add_up, self._connections))
        return slots, [cell for n in spans for cell in self._cells(n, series[n], sums[n], slots)]

    def latest(self, series: dict[int, Series], period: Period, number: int) -> list[Call]:
        """The last calls to have started, oldest first."""
        each = (self._latest(series_id, one, period, number) for series_id, one in series.items())
        return list(islice(heapq.merge(*each, key=lambda call: -call.started_ms), number))[::-1]

    def budgets(self) -> list[spending.Progress]:
        now_ms = time.time_ns() // 1_000_000
        settings = self._settings
        return [spending.add_up(self._db, budget, settings, now_ms, self._is_alive) for budget in settings.budgets]

    def _span(self, series_id: int, period: Period) -> tuple[int, int] | None:
        query = f"SELECT started_ms {_IN_RANGE} AND {_ENDED} ORDER BY started_ms {{}} LIMIT 1"
        where = (series_id, *period)
        first, last = (self._db.execute(query.format(order), where).fetchone() for order in ("ASC", "DESC"))
        return (first[0], last[0]) if first else None

    def _cells(self, series_id: int, series: Series, rows: list[Any], slots: list[Slot]) -> Iterator[Cell]:
        priceable = pricing.priceable(series)
        for number, reported_cost, *sums in rows:
            slot, (_, priced, reported), tokens = slots[number], sums[:3], sums[3:7]
            if 0 < priced < reported:  # some of those tokens belong to unpriced calls
                where = (series_id, slot.start_ms, slot.end_ms)
                tokens = self._db.execute(_PRICED_TOKENS.format(priceable=priceable), where).fetchone()
            yield Cell(series, slot, pricing.cost(series, tokens, reported_cost) if priced else None, *sums)

    def _latest(self, series_id: int, series: Series, period: Period, number: int) -> Iterator[Call]:
        query = _LATEST.format(priceable=pricing.priceable(series))
        rows = self._db.execute(query, (series_id, *period, number))
        for started_ms, priced, reported_cost, *rest in rows:
            yield Call(started_ms, series, pricing.cost(series, rest[4:8], reported_cost) if priced else None, *rest)
