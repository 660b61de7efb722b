"""Days and hours in local time. A local day is 23 to 25 hours long, so nothing here adds 24."""

import math
import re
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from provider_bridge.settings.schema import Per

DAY = timedelta(days=1)
HOUR_MS = 3_600_000
MOST_HOURLY_DAYS = 3

_PERIOD_NAMES: dict[str, Per] = {"today": "day", "week": "week", "month": "month"}


class Period(NamedTuple):
    """From `since_ms` up to, and not including, `until_ms`."""

    since_ms: float = -math.inf
    until_ms: float = math.inf


class Slot(NamedTuple):
    """A day, or an hour of one: the smallest period in a report."""

    day: date
    start_ms: int
    end_ms: int


def boundary(text: str, today: date, *, closing: bool) -> int:
    """The midnight that opens or closes a date. `7d` is the one before the last seven days, today among them.

    `month` is the one that opens this month, and likewise `week` and `today`.
    """
    try:
        if text in _PERIOD_NAMES:
            return around(midnight(today), _PERIOD_NAMES[text])[0]
        if days := re.fullmatch(r"([1-9][0-9]*)d", text):
            return midnight(today - (int(days[1]) - 1) * DAY)
        return midnight(date.fromisoformat(text) + closing * DAY)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a date such as 2026-01-31, a number of days such as 7d, today, week or month."
        ) from None


def around(instant_ms: int, per: Per) -> tuple[int, int]:
    """The start and end of the hour, day, week or month that holds the instant. A week starts on Monday."""
    moment = local(instant_ms)
    if per == "hour":
        start = instant_ms - instant_ms % 1000 - (moment.minute * 60 + moment.second) * 1000
        return start, start + HOUR_MS
    first = _day_of(instant_ms)
    if per == "month":
        first = first.replace(day=1)
        return midnight(first), midnight((first + 31 * DAY).replace(day=1))
    if per == "week":
        first -= first.weekday() * DAY
    return midnight(first), midnight(first + (7 if per == "week" else 1) * DAY)


def midnight(day: date) -> int:
    return round(datetime.combine(day, time.min).timestamp() * 1000)


def local(instant_ms: int) -> datetime:
    return datetime.fromtimestamp(instant_ms // 1000)


def slots(first_ms: int, last_ms: int) -> list[Slot]:
    """The whole days that hold both instants and all between, cut into hours if they are few."""
    first, last = local(first_ms).date(), _day_of(last_ms)
    days = [first + offset * DAY for offset in range((last - first).days + 1)]
    found: list[Slot] = []
    for day in days:
        start, end = midnight(day), midnight(day + DAY)
        starts = range(start, end, HOUR_MS) if len(days) <= MOST_HOURLY_DAYS else [start]
        found += (Slot(day, *edges) for edges in pairwise([*starts, end]))
    return found


def _day_of(instant_ms: int) -> date:
    day = local(instant_ms).date()
    return day + DAY if midnight(day + DAY) <= instant_ms else day  # the clocks may go back across midnight
