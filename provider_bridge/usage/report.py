"""The figures that every form of the report shows, each defined once. None always means unknown."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeVar

from provider_bridge.settings.schema import Selector
from provider_bridge.usage import pricing
from provider_bridge.usage.periods import Slot
from provider_bridge.usage.reader import Cell
from provider_bridge.usage.spending import Progress
from provider_bridge.usage.times import Times

Grouping = Literal["model", "provider", "app", "purpose", "day", "month"]
Key = tuple[str | None, ...]  # (provider id, model), or the one name that any other grouping has
K = TypeVar("K", bound=Hashable)

KEYS: dict[Grouping, Callable[[Cell], Key]] = {
    "model": lambda cell: (cell.series.provider, cell.series.model),
    "provider": lambda cell: (cell.series.provider,),
    "app": lambda cell: (cell.series.app,),
    "purpose": lambda cell: (cell.series.purpose,),
    "day": lambda cell: (cell.slot.day.isoformat(),),
    "month": lambda cell: (cell.slot.day.isoformat()[:7],),
}
IN_TIME = ("day", "month")


class Cost(NamedTuple):
    """The total of the priced calls in one currency."""

    amount: Decimal
    calls: int
    listed_calls: int  # those of them at list prices


def _sum(name: str) -> "cached_property[int | None]":
    def add(figures: "Figures") -> int | None:
        known = figures.known(name)
        return sum(known) if known else None

    return cached_property(add)


class Figures:
    """The totals of a group of calls, each worked out when first asked for."""

    input_tokens = _sum("input_tokens")
    output_tokens = _sum("output_tokens")
    cache_read_tokens = _sum("cache_read_tokens")
    cache_write_tokens = _sum("cache_write_tokens")
    reasoning_tokens = _sum("reasoning_tokens")
    total_tokens = _sum("total_tokens")
    _timed_tokens = _sum("timed_tokens")
    _timed_ms = _sum("timed_ms")

    def __init__(self, cells: list[Cell], currency: str | None = None, parts: Iterable["Figures"] = ()) -> None:
        self.cells = cells
        self.currency = currency  # of `cost`
        self._parts = list(parts)

    @classmethod
    def union(cls, parts: list["Figures"], currency: str | None) -> "Figures":
        """Reuses the parts' sorted latencies, since sorting them is the slow step."""
        return cls([cell for part in parts for cell in part.cells], currency, parts)

    @cached_property
    def calls(self) -> int:
        return sum(map(attrgetter("calls"), self.cells))

    @cached_property
    def costs(self) -> dict[str | None, Cost]:
        """By currency, since no two are ever added."""
        priced = _group([cell for cell in self.cells if cell.cost is not None], lambda cell: cell.series.currency)
        return {
            currency: Cost(
                pricing.add(map(attrgetter("cost"), cells)),
                sum(cell.priced for cell in cells),
                sum(cell.priced for cell in cells if cell.series.source == "list"),
            )
            for currency, cells in priced.items()
        }

    @property
    def cost(self) -> Decimal | None:
        return self.costs[self.currency].amount if self.currency in self.costs else None

    @property
    def listed_calls(self) -> int:
        return sum(cost.listed_calls for cost in self.costs.values())

    @property
    def unpriced(self) -> int:
        return self.calls - sum(cost.calls for cost in self.costs.values())

    @property
    def unreported(self) -> int:
        """Calls that reported no tokens. They also count as unpriced."""
        return self.calls - int(sum(self.known("reported")))

    @cached_property
    def succeeded(self) -> int:
        return sum(text.count(",") + 1 for text in self.known("durations_ms"))

    @cached_property
    def failures(self) -> Counter[str]:
        return Counter(filter(None, ",".join(self.known("failure_codes")).split(",")))

    @property
    def failed(self) -> int:
        return self.failures.total()

    @property
    def cancelled(self) -> int:
        return self.calls - self.succeeded - self.failed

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
        return _ratio(self._timed_tokens, (self._timed_ms or 0) / 1000)

    @cached_property
    def latency(self) -> Times:
        if self._parts:
            return Times.union(part.latency for part in self._parts)
        return Times.parse(self.known("durations_ms"))

    @cached_property
    def first_token(self) -> Times:
        if self._parts:
            return Times.union(part.first_token for part in self._parts)
        return Times.parse(self.known("first_tokens_ms"))

    def split(self, key: Callable[[Cell], K]) -> dict[K, "Figures"]:
        return {name: Figures(cells, self.currency) for name, cells in _group(self.cells, key).items()}

    def known(self, name: str) -> list[Any]:
        """The cells' values of that field, without the unknown."""
        return [value for value in map(attrgetter(name), self.cells) if value is not None]


@dataclass
class Report:
    by: Grouping
    rows: dict[Key, Figures]  # days and months in order, anything else by cost, highest first
    total: Figures
    slots: list[Slot]
    repriced: bool = False
    selector: Selector = field(default_factory=Selector)
    budgets: list[Progress] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # with the tariffs

    @classmethod
    def of(cls, slots: list[Slot], cells: list[Cell], by: Grouping, currency: str | None) -> "Report":
        """Charts and order go by `currency`, unless nothing was spent in it and something was in another."""
        everything = Figures(cells, currency)
        if not everything.cost and (spent := {name: cost for name, cost in everything.costs.items() if cost.amount}):
            everything.currency = max(spent, key=lambda name: spent[name].calls)
        elif everything.cost is None:
            everything.currency = next(iter(everything.costs), currency)
        rows = everything.split(KEYS[by])
        rows = dict(sorted(rows.items())) if by in IN_TIME else by_cost(rows)
        return cls(by, rows, Figures.union(list(rows.values()), everything.currency), slots)

    @property
    def days(self) -> list[date]:
        return list(dict.fromkeys(slot.day for slot in self.slots))

    @cached_property
    def apps(self) -> dict[Key, Figures]:
        return self.rows if self.by == "app" else by_cost(self.total.split(KEYS["app"]))

    @cached_property
    def models(self) -> dict[Key, Figures]:
        return self.rows if self.by == "model" else by_cost(self.total.split(KEYS["model"]))

    @cached_property
    def failing_models(self) -> dict[Key, Figures]:
        """Most failures first."""
        return dict(sorted((row for row in self.models.items() if row[1].failed), key=lambda row: -row[1].failed))


def by_cost(rows: dict[Key, Figures]) -> dict[Key, Figures]:
    return dict(sorted(rows.items(), key=lambda row: (-(row[1].cost or 0), -row[1].calls, str(row[0]))))


def _group(cells: list[Cell], key: Callable[[Cell], K]) -> dict[K, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return groups


def _ratio(part: int | None, whole: float) -> float | None:
    return part / whole if part is not None and whole else None
