"""The figures that every form of the report shows, each defined once. None always means unknown."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

from provider_bridge.usage import pricing
from provider_bridge.usage.periods import Slot
from provider_bridge.usage.reader import Cell
from provider_bridge.usage.times import Times

Grouping = Literal["model", "provider", "purpose", "day"]
Key = tuple[str | None, ...]  # (provider id, model), (provider id,), (purpose,) or (date,)
K = TypeVar("K", bound=Hashable)

KEYS: dict[Grouping, Callable[[Cell], Key]] = {
    "model": lambda cell: (cell.series.provider, cell.series.model),
    "provider": lambda cell: (cell.series.provider,),
    "purpose": lambda cell: (cell.series.purpose,),
    "day": lambda cell: (cell.slot.day.isoformat(),),
}


class Figures:
    """The totals of a group of calls."""

    def __init__(self, cells: list[Cell], parts: Iterable["Figures"] = ()) -> None:
        self.cells = cells
        self._parts = list(parts)
        self._columns = dict(zip(Cell._fields, zip(*cells, strict=True), strict=False))
        self.calls = self._sum("calls") or 0
        self.succeeded = self._sum("succeeded") or 0
        self.failures = Counter(code for text in self._known("failure_codes") for code in text.split(","))
        self.failed = self.failures.total()
        self.cancelled = self.calls - self.succeeded - self.failed
        self.unpriced = self.calls - (self._sum("priced") or 0)
        self.unreported = self.calls - (self._sum("reported") or 0)  # these are among the unpriced
        self.input_tokens = self._sum("input_tokens")
        self.output_tokens = self._sum("output_tokens")
        self.cache_read_tokens = self._sum("cache_read_tokens")
        self.cache_write_tokens = self._sum("cache_write_tokens")
        self.reasoning_tokens = self._sum("reasoning_tokens")
        self.total_tokens = self._sum("total_tokens")
        costs = self._known("cost")
        self.cost: Decimal | None = pricing.add(costs) if costs else None

    @classmethod
    def union(cls, parts: list["Figures"]) -> "Figures":
        """Reuses the parts' sorted latencies, since sorting them is the slow step."""
        return cls([cell for part in parts for cell in part.cells], parts)

    @property
    def cache_share(self) -> float | None:
        all_input = (self.input_tokens or 0) + (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)
        return _ratio(self.cache_read_tokens, all_input)

    @property
    def failure_share(self) -> float | None:
        return _ratio(self.failed, self.calls)

    @property
    def tokens_per_second(self) -> float | None:
        """Over the whole call: a reply that arrives in one burst has no time after its first token."""
        return _ratio(self._sum("timed_tokens"), (self._sum("timed_ms") or 0) / 1000)

    @cached_property
    def latency(self) -> Times:
        if self._parts:
            return Times.union(part.latency for part in self._parts)
        return Times.parse(self._known("durations_ms"))

    @cached_property
    def first_token(self) -> Times:
        if self._parts:
            return Times.union(part.first_token for part in self._parts)
        return Times.parse(self._known("first_tokens_ms"))

    def split(self, key: Callable[[Cell], K]) -> dict[K, "Figures"]:
        return _split(self.cells, key)

    def _sum(self, field: str) -> int | None:
        known = self._known(field)
        return sum(known) if known else None

    def _known(self, field: str) -> list[Any]:
        return [value for value in self._columns.get(field, ()) if value is not None]


@dataclass
class Report:
    by: Grouping
    rows: dict[Key, Figures]  # days in order, anything else by cost, highest first
    total: Figures
    slots: list[Slot]
    repriced: bool

    @classmethod
    def of(cls, slots: list[Slot], cells: list[Cell], by: Grouping, repriced: bool = False) -> "Report":
        rows = _split(cells, KEYS[by])
        rows = dict(sorted(rows.items())) if by == "day" else by_cost(rows)
        return cls(by, rows, Figures.union(list(rows.values())), slots, repriced)

    @property
    def days(self) -> list[date]:
        return list(dict.fromkeys(slot.day for slot in self.slots))


def by_cost(rows: dict[Key, Figures]) -> dict[Key, Figures]:
    return dict(sorted(rows.items(), key=lambda row: (-(row[1].cost or 0), -row[1].calls, str(row[0]))))


def plain_provider(provider_id: str | None) -> str:
    """The provider as the catalog and the command line name it."""
    return unquote(str(provider_id).partition(":")[2])


def _split(cells: list[Cell], key: Callable[[Cell], K]) -> dict[K, Figures]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return {name: Figures(group) for name, group in groups.items()}


def _ratio(part: int | None, whole: float) -> float | None:
    return part / whole if part is not None and whole else None
