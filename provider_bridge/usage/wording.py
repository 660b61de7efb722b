"""Formats figures and notes for the terminal and the page."""

from collections.abc import Callable
from decimal import Decimal

from provider_bridge.protocol.records import printable
from provider_bridge.usage.report import KEYS, Figures, Grouping, Key, Report, plain_provider

UNKNOWN = "-"
NO_CALLS = "No calls are recorded for this period."
LACKING_PRICES = "A price or a count is missing for:"
MOST_MODELS_NAMED = 8


def count(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:,.0f}"


def compact(number: float | None) -> str:
    """Three digits and a letter: 12.3M."""
    if number is None or number < 1000:
        return count(number)
    rounded = float(f"{number:.3g}")
    power = min((len(f"{rounded:.0f}") - 1) // 3, 4)
    return f"{rounded / 1000**power:g}{' kMBT'[power]}"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    return f"{ms:.0f}ms" if ms < 1000 else f"{ms / 1000:.1f}s" if ms < 100_000 else f"{ms / 1000:.0f}s"


def money(amount: Decimal | None) -> str:
    """Tariffs name no currency, so neither does this. Only what is free shows as zero."""
    if amount is None:
        return "unpriced"
    if 0 < amount < Decimal("0.0001"):
        return "<0.0001"
    return f"{amount:.4f}" if 0 < amount < 1 else f"{amount:,.2f}"


COLUMNS: dict[str, Callable[[Figures], str]] = {
    "Cost": lambda figures: money(figures.cost),
    "Calls": lambda figures: count(figures.calls),
    "OK": lambda figures: count(figures.succeeded),
    "Failed": lambda figures: count(figures.failed),
    "Cancelled": lambda figures: count(figures.cancelled),
    "Median": lambda figures: duration(figures.latency.median),
    "p95": lambda figures: duration(figures.latency.p95),
    "Input": lambda figures: compact(figures.input_tokens),
    "Output": lambda figures: compact(figures.output_tokens),
    "Tokens": lambda figures: compact(figures.total_tokens),
    "Cached": lambda figures: percent(figures.cache_share),
    "Tok/s": lambda figures: count(figures.tokens_per_second),
    "Unpriced": lambda figures: count(figures.unpriced),
}


def label(by: Grouping, key: Key) -> str:
    names = [plain_provider(key[0]), *key[1:]] if by in ("model", "provider") else key
    return printable("/".join(name or "(none)" for name in names))


def span(report: Report) -> str:
    first, last = report.slots[0].day, report.slots[-1].day
    return f"{first}, local time" if first == last else f"{first} to {last}, local time"


def calls(number: int) -> str:
    return "1 call" if number == 1 else f"{number:,} calls"


def notes(report: Report) -> list[str]:
    """What the totals leave out, and at which prices they are."""
    total = report.total
    reasons = {
        "with a price or a count missing": total.unpriced - total.unreported,
        "that reported no tokens": total.unreported,
    }
    found = []
    if total.unpriced:
        why = " and ".join(f"{number:,} {reason}" for reason, number in reasons.items() if number)
        found.append(f"Cost leaves out {calls(total.unpriced)} of {total.calls:,}: {why}.")
    if report.repriced:
        found.append("Cost is at today's prices, not those in force when each call ran.")
    return found


def unpriced_models(report: Report) -> list[str]:
    """Models with calls that reported tokens but have no cost, which a tariff could fix."""
    keys = {KEYS["model"](cell) for cell in report.total.cells if (cell.priced or 0) < (cell.reported or 0)}
    names = sorted(label("model", key) for key in keys)
    if len(names) > MOST_MODELS_NAMED:
        names[MOST_MODELS_NAMED:] = [f"and {len(names) - MOST_MODELS_NAMED:,} more"]
    return names
