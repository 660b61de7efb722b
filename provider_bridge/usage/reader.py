"""Reads the ledger, and never writes to it. SQLite adds up each series and slot, so Python handles no single call."""

import math
import sqlite3
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from provider_bridge.settings.schema import Tariff, Tariffs
from provider_bridge.usage import database, periods, pricing, runs
from provider_bridge.usage.periods import Period, Slot
from provider_bridge.usage.writer import Series

TIMEOUT = 5.0  # seconds


class Cell(NamedTuple):
    """The calls of one series in one slot. A sum is None when no call reported that count."""

    series: Series
    slot: Slot
    cost: Decimal | None
    calls: int
    succeeded: int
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


# A row with no duration is a call that has not ended: it is either still running or was cut short by a crash.
_CALLS = """FROM calls WHERE series = :series AND started_ms >= :start AND started_ms < :end
    AND (duration_ms NOTNULL OR NOT is_alive(run))"""

# The counts are disjoint, so their sum holds cached input once, whatever a provider means by its own total.
_CELL = f"""SELECT
    count(*),
    count(*) FILTER (WHERE outcome = 'succeeded'),
    count(*) FILTER (WHERE {{priceable}}),
    count(coalesce(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, total_tokens)),
    sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(reasoning_tokens),
    sum(ifnull(input_tokens + output_tokens + ifnull(cache_read_tokens, 0) + ifnull(cache_write_tokens, 0),
               total_tokens)),
    sum(output_tokens) FILTER (WHERE outcome = 'succeeded'),
    sum(duration_ms) FILTER (WHERE outcome = 'succeeded' AND output_tokens NOTNULL),
    group_concat(ifnull(code, 'OTHER')) FILTER (WHERE outcome = 'failed'),
    group_concat(duration_ms) FILTER (WHERE outcome = 'succeeded'),
    group_concat(first_token_ms) FILTER (WHERE outcome = 'succeeded')
    {_CALLS}"""

_PRICED_TOKENS = f"""SELECT sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens)
    {_CALLS} AND {{priceable}}"""


def read(state_dir: Path, period: Period, tariffs: Tariffs | None = None) -> tuple[list[Slot], list[Cell]]:
    """The slots from the period's first call to its last, and their cells. `tariffs` replaces the recorded prices."""
    path = state_dir / database.FILE_NAME
    try:
        if not path.exists():
            return [], []
        with ExitStack() as stack:
            db = stack.enter_context(closing(database.connect(path, "ro", TIMEOUT)))
            db.execute("BEGIN")  # one snapshot, whatever daemons write meanwhile
            if database.version_of(db) < len(database.MIGRATIONS):
                # An older daemon may still be writing to the file, so migrate a temporary copy.
                original, db = db, stack.enter_context(closing(sqlite3.connect("", isolation_level=None)))
                original.backup(db)
                database.migrate(db)
            db.create_function("is_alive", 1, cache(partial(runs.is_alive, state_dir / runs.FILE_NAME)))
            return _read(db, period, tariffs)
    except database.ERRORS as error:
        raise database.LedgerError(f"Cannot read {path}: {database.cause(error)}.") from None


def _read(db: sqlite3.Connection, period: Period, tariffs: Tariffs | None) -> tuple[list[Slot], list[Cell]]:
    start = -math.inf if period.since_ms is None else period.since_ms
    end = math.inf if period.until_ms is None else period.until_ms
    found, instants = {}, []
    for series_id, provider, model, purpose, *prices in db.execute("SELECT * FROM series").fetchall():
        if (first := _call_time(db, series_id, start, end, "ASC")) is not None:
            instants += [first, _call_time(db, series_id, start, end, "DESC") or first]
            tariff = _recorded(prices) if tariffs is None else tariffs.get((provider, model), Tariff())
            found[series_id] = Series(provider, model, purpose, tariff)
    if not found:
        return [], []
    slots = periods.slots(min(instants), max(instants))
    return slots, [
        _cell(db, series_id, series, slot)
        for series_id, series in found.items()
        for slot in _slots_in_use(db, series_id, slots)
    ]


def _recorded(prices: list[str | None]) -> Tariff:
    named = zip(Tariff.__struct_fields__, prices, strict=True)
    return Tariff(**{name: Decimal(price) for name, price in named if price is not None})


def _call_time(db: sqlite3.Connection, series_id: int, start: float, end: float, order: str) -> int | None:
    where = {"series": series_id, "start": start, "end": end}
    row = db.execute(f"SELECT started_ms {_CALLS} ORDER BY started_ms {order} LIMIT 1", where).fetchone()
    return row[0] if row else None


def _slots_in_use(db: sqlite3.Connection, series_id: int, slots: list[Slot]) -> Iterator[Slot]:
    start = slots[0].start_ms
    while (instant := _call_time(db, series_id, start, slots[-1].end_ms, "ASC")) is not None:
        slot = slots[bisect_right(slots, instant, key=lambda slot: slot.end_ms)]
        yield slot
        start = slot.end_ms


def _cell(db: sqlite3.Connection, series_id: int, series: Series, slot: Slot) -> Cell:
    where = {"series": series_id, "start": slot.start_ms, "end": slot.end_ms}
    priceable = pricing.priceable(series.tariff)
    cell = Cell(series, slot, None, *db.execute(_CELL.format(priceable=priceable), where).fetchone())
    if not cell.priced:
        return cell
    tokens = (cell.input_tokens, cell.output_tokens, cell.cache_read_tokens, cell.cache_write_tokens)
    if cell.priced < cell.reported:  # some of those tokens belong to unpriced calls
        tokens = db.execute(_PRICED_TOKENS.format(priceable=priceable), where).fetchone()
    return cell._replace(cost=pricing.cost(series.tariff, tokens))
