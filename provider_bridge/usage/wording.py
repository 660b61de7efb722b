"""Formats figures and notes for the terminal and the page."""

import json
from collections.abc import Callable
from decimal import Decimal

from provider_bridge.protocol.records import printable
from provider_bridge.settings.presets import PRESETS
from provider_bridge.settings.schema import DOLLARS, Budget, Selector, Settings
from provider_bridge.settings.tariffs import plain_provider
from provider_bridge.usage import periods, pricing
from provider_bridge.usage.report import KEYS, Figures, Grouping, Key, Report
from provider_bridge.usage.spending import Progress
from provider_bridge.usage.writer import Series

UNKNOWN = "-"
NO_CALLS = "No calls are recorded for this period."
LACKING_PRICES = "A count, or a price under `tariffs` in the config file, is missing for:"
LIST_PRICES = "~ marks a cost with list prices in it, from genai-prices. Your bill may differ."
MOST_MODELS_NAMED = 8
MOST_FAILURE_CODES = 3
_SAMPLE_PRICES = "{input: 1, output: 4}"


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


def money(amount: Decimal | None, currency: str | None = None, *, is_listed: bool = False) -> str:
    """A tiny amount shows as <0.0001, so that only a free call shows as zero."""
    if amount is None:
        return "unpriced"
    mark = "~" if is_listed else ""
    if 0 < amount < Decimal("0.0001"):
        return f"{mark}<{in_currency('0.0001', currency)}"
    return mark + in_currency(f"{amount:.4f}" if 0 < amount < 1 else f"{amount:,.2f}", currency)


def in_currency(number: str, currency: str | None) -> str:
    return f"${number}" if currency == DOLLARS else f"{number} {currency}" if currency else number


def cost(figures: Figures) -> str:
    """The cost in each currency, starting with the report's own."""
    costs = sorted(figures.costs.items(), key=lambda item: item[0] != figures.currency)
    shown = [item for item in costs if item[1].amount] or costs[:1]
    return " + ".join(money(one.amount, name, is_listed=bool(one.listed_calls)) for name, one in shown) or money(None)


COLUMNS: dict[str, Callable[[Figures], str]] = {
    "Cost": cost,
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
    names = [plain_provider(str(key[0])), *key[1:]] if by in ("model", "provider") else key
    return printable("/".join(name or "(none)" for name in names))


def span(report: Report) -> str:
    first, last = report.slots[0].day, report.slots[-1].day
    days = f"{first}" if first == last else f"{first} to {last}"
    return ", ".join(filter(None, [selection(report.selector), days, "local time"]))


def selection(selector: Selector) -> str:
    named = {"app": selector.app, "provider": selector.provider, "model": selector.model}
    return printable(", ".join(f"{kind} {name}" for kind, name in named.items() if name))


def first_few(rows: dict[Key, Figures], by: Grouping, most: int) -> list[tuple[str, Figures]]:
    """Labelled rows, with one more for all the rest."""
    labelled = [(label(by, key), figures) for key, figures in rows.items()]
    if len(rest := [figures for _, figures in labelled[most:]]) > 1:
        labelled[most:] = [(f"{len(rest):,} more", Figures.union(rest, rest[0].currency))]
    return labelled


def failures(figures: Figures) -> str:
    return f"{figures.failed:,} of {calls(figures.calls)}, {failure_codes(figures)}"


def failure_codes(figures: Figures) -> str:
    common = figures.failures.most_common(MOST_FAILURE_CODES)
    if rest := figures.failed - sum(number for _, number in common):
        common.append(("others", rest))
    return ", ".join(f"{code} ({number:,})" for code, number in common)


def moment(instant_ms: int) -> str:
    return f"{periods.local(instant_ms):%F %H:%M}"


def budget(budget: Budget, currency: str | None) -> str:
    if budget.measure == "cost":
        is_round = budget.limit == round(budget.limit, 2)
        limit = in_currency(f"{budget.limit:,.2f}" if is_round else pricing.as_text(budget.limit), currency)
    else:
        limit = calls(int(budget.limit)) if budget.measure == "calls" else f"{budget.limit:,} tokens"
    return f"{limit} {'an' if budget.per == 'hour' else 'a'} {budget.per} for {selection(budget) or 'all calls'}"


def progress(progress: Progress) -> str:
    is_cost = progress.budget.measure == "cost"
    used = money(progress.spent, progress.currency) if is_cost else f"{progress.spent:,}"
    share = "spent" if progress.is_spent else f"{int(progress.share * 100)}%"
    return f"{used} used ({share}), resets {moment(progress.resets_ms)}"


def why_uncounted(series: Series, settings: Settings) -> str | None:
    """Why a cost budget cannot count the series' calls, with the fix."""
    tariff = series.tariff
    if pricing.can_count(tariff, series.currency, settings.tariff_currency):
        return None
    name = label("model", (series.provider, series.model))
    if tariff.input is None or tariff.output is None:
        return f"{name} has no price. {_how_to_price(plain_provider(series.provider), series.model, settings)}"
    return (
        f"{name} has only a list price, which is in dollars. Add it under `tariffs` in the config file, "
        "or set `currency: USD` if your tariffs are in dollars."
    )


def _how_to_price(provider: str, model: str, settings: Settings) -> str:
    if provider in PRESETS and not PRESETS[provider].is_hosted:
        advice, entry = "If its server is free, say so", '"*": {input: 0, output: 0, cacheRead: 0}'
    else:
        advice, entry = "Give its price for a million tokens, 0 if free,", f"{json.dumps(model)}: {_SAMPLE_PRICES}"
    example = f"{json.dumps(provider)}: {{{entry}}}"
    if settings.tariffs:
        return f"{advice} in the config file, under `tariffs`: {example}"
    # With tariffs in an unnamed currency, the budget would go on to refuse every model that has a list price.
    currency = "" if settings.currency else f", with `currency: {DOLLARS}` on a line of its own"
    return f"{advice} in the config file{currency}: tariffs: {{{example}}}"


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
    if total.listed_calls:
        found.append(LIST_PRICES)
    if sum(bool(one.amount) for one in total.costs.values()) > 1:
        shown = total.currency or "your tariffs' currency"
        found.append(f"Currencies are never added together, and bars show only {shown}.")
        if None in total.costs:
            found.append("If your tariffs are in dollars, set `currency: USD` in the config file.")
    if report.repriced:
        found.append("Cost is at today's prices, not those in force when each call ran.")
    return found + report.problems


def unpriced_models(report: Report) -> list[str]:
    """Models with calls that reported tokens but have no cost, which a tariff could fix."""
    keys = {KEYS["model"](cell) for cell in report.total.cells if cell.priced < cell.reported}
    names = sorted(label("model", key) for key in keys)
    if len(names) > MOST_MODELS_NAMED:
        names[MOST_MODELS_NAMED:] = [f"and {len(names) - MOST_MODELS_NAMED:,} more"]
    return names
