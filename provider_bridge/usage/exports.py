"""The report for programs: JSON and CSV, with the same fields."""

import csv
import io
import json
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal

from provider_bridge.protocol.records import printable
from provider_bridge.settings.tariffs import plain_provider
from provider_bridge.usage import pricing
from provider_bridge.usage.reader import Call
from provider_bridge.usage.report import Figures, Grouping, Key, Report
from provider_bridge.usage.spending import Progress

Fields = dict[str, str | float | None]

_CALL_FIELDS = (
    *("started", "app", "providerId", "provider", "model", "purpose", "outcome", "code", "durationMs", "firstTokenMs"),
    *("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens"),
    *("cost", "currency", "priceSource"),
)


def as_json(report: Report) -> str:
    def whole(figures: Figures) -> dict[str, object]:
        return {
            **_fields(figures),
            "otherCosts": _other_costs(figures),
            "failures": dict(figures.failures.most_common()),
        }

    return _json(
        {
            "by": report.by,
            "repriced": report.repriced,
            "rows": [{**_names(report.by, key), **whole(figures)} for key, figures in report.rows.items()],
            "total": whole(report.total),
            "budgets": list(map(_budget, report.budgets)),
            "warnings": report.problems,
        }
    )


def as_csv(report: Report) -> str:
    def row(key: Key, figures: Figures) -> Fields:
        others = " + ".join(f"{amount} {name}".strip() for name, amount in _other_costs(figures).items())
        return {**_names(report.by, key), **_fields(figures), "otherCosts": others}

    return _csv(row((None, None), Figures([])), (row(key, figures) for key, figures in report.rows.items()))


def calls_as_json(calls: list[Call]) -> str:
    return _json({"calls": list(map(_call, calls))})


def calls_as_csv(calls: list[Call]) -> str:
    return _csv(_CALL_FIELDS, map(_call, calls))


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"  # it escapes all but ASCII, so no name can control a terminal


def _csv(headings: Iterable[str], rows: Iterable[Fields]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(headings)
    for row in rows:
        writer.writerow(_escape_formulas(value) if isinstance(value, str) else value for value in row.values())
    return text.getvalue()


def _escape_formulas(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and in some locales starts a cell at a semicolon."""
    pieces = printable(name).split(";")
    return ";".join("'" + piece if piece.lstrip(' "').startswith(tuple("=+-@")) else piece for piece in pieces)


def _names(by: Grouping, key: Key) -> dict[str, str | None]:
    if by not in ("model", "provider"):
        return {by: key[0]}
    provider = {"providerId": key[0], "provider": plain_provider(str(key[0]))}
    return {**provider, "model": key[1]} if by == "model" else provider


def _fields(figures: Figures) -> Fields:
    cost = figures.costs.get(figures.currency)
    return {
        "calls": figures.calls,
        "succeeded": figures.succeeded,
        "failed": figures.failed,
        "cancelled": figures.cancelled,
        "inputTokens": figures.input_tokens,
        "outputTokens": figures.output_tokens,
        "cacheReadTokens": figures.cache_read_tokens,
        "cacheWriteTokens": figures.cache_write_tokens,
        "reasoningTokens": figures.reasoning_tokens,
        "totalTokens": figures.total_tokens,
        "cacheShare": _rounded(figures.cache_share, 4),
        "latencyMedianMs": figures.latency.median,
        "latencyP95Ms": figures.latency.p95,
        "firstTokenMedianMs": figures.first_token.median,
        "tokensPerSecond": _rounded(figures.tokens_per_second, 1),
        "cost": _amount(figures.cost),
        "unpricedCalls": figures.calls - (cost.calls if cost else 0),
        "unreportedCalls": figures.unreported,
        "currency": figures.currency,
        "listPricedCalls": figures.listed_calls,
    }


def _other_costs(figures: Figures) -> dict[str, str]:
    others = {name: cost for name, cost in figures.costs.items() if name != figures.currency}
    return {name or "": pricing.as_text(cost.amount) for name, cost in others.items()}


def _call(call: Call) -> Fields:
    series = call.series
    names = (series.app, series.provider, plain_provider(series.provider), series.model, series.purpose)
    price = (None, None, None) if call.cost is None else (_amount(call.cost), series.currency, series.source)
    return dict(zip(_CALL_FIELDS, (_time(call.started_ms), *names, *call[3:], *price), strict=True))


def _budget(progress: Progress) -> Fields:
    budget = progress.budget
    amounts = {"limit": budget.limit, "used": progress.spent, "reserved": progress.reserved}
    is_cost = budget.measure == "cost"
    return {
        "app": budget.app,
        "provider": budget.provider,
        "model": budget.model,
        "per": budget.per,
        "measure": budget.measure,
        "currency": progress.currency if is_cost else None,
        **{name: _amount(amount) if is_cost else int(amount) for name, amount in amounts.items()},
        "spent": progress.is_spent,
        "resets": _time(progress.resets_ms),
    }


def _time(instant_ms: int) -> str:
    return datetime.fromtimestamp(instant_ms / 1000, UTC).astimezone().isoformat(timespec="milliseconds")


def _amount(amount: Decimal | None) -> str | None:
    return None if amount is None else pricing.as_text(amount)


def _rounded(number: float | None, digits: int) -> float | None:
    return None if number is None else round(number, digits)
