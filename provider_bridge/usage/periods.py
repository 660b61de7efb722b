"""Days and hours in local time. A local day is 23 to 25 hours long, so nothing here adds 24."""

import re
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

DAY = timedelta(days=1)
HOUR_MS = 3_600_000
MOST_HOURLY_DAYS = 3


class Period(NamedTuple):
    """From `since_ms` up to, and not including, `until_ms`. None is an open end."""

    since_ms: int | None = None
    until_ms: int | None = None


class Slot(NamedTuple):
    """A day, or an hour of one: the smallest period in a report."""

    day: date
    start_ms: int
    end_ms: int


def boundary(text: str, today: date, *, closing: bool) -> int:
    """The midnight that opens or closes a date. `7d` is the one before the last seven days, today among them."""
    try:
        if days := re.fullmatch(r"([1-9][0-9]*)d", text):
            return midnight(today - (int(days[1]) - 1) * DAY)
        return midnight(date.fromisoformat(text) + closing * DAY)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a date such as 2026-01-31, or a number of days such as 7d.") from None


def midnight(day: date) -> int:
    return round(datetime.combine(day, time.min).timestamp() * 1000)


def local(instant_ms: int) -> datetime:
    return datetime.fromtimestamp(instant_ms // 1000)


def slots(first_ms: int, last_ms: int) -> list[Slot]:
    """The whole days that hold both instants and all between, cut into hours if they are few."""
    first, last = local(first_ms).date(), local(last_ms).date()
    if midnight(last + DAY) <= last_ms:  # the clocks went back across midnight
        last += DAY
    days = [first + offset * DAY for offset in range((last - first).days + 1)]
    found: list[Slot] = []
    for day in days:
        start, end = midnight(day), midnight(day + DAY)
        starts = range(start, end, HOUR_MS) if len(days) <= MOST_HOURLY_DAYS else [start]
        found += (Slot(day, *edges) for edges in pairwise([*starts, end]))
    return found
