"""The report for programs: JSON and CSV, with the same fields."""

import csv
import io
import json

from provider_bridge.protocol.records import printable
from provider_bridge.usage import pricing
from provider_bridge.usage.report import Figures, Grouping, Key, Report, plain_provider

Fields = dict[str, str | float | None]


def as_json(report: Report) -> str:
    def with_failures(figures: Figures) -> dict[str, object]:
        return {**_fields(figures), "failures": dict(figures.failures.most_common())}

    rows = [{**_names(report.by, key), **with_failures(figures)} for key, figures in report.rows.items()]
    result = {"by": report.by, "repriced": report.repriced, "rows": rows, "total": with_failures(report.total)}
    return json.dumps(result, indent=2) + "\n"  # it escapes all but ASCII, so no name can control a terminal


def as_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*_names(report.by, (None, None)), *_fields(Figures([]))])
    for key, figures in report.rows.items():
        names = [name and _escape_formulas(name) for name in _names(report.by, key).values()]
        writer.writerow([*names, *_fields(figures).values()])
    return text.getvalue()


def _escape_formulas(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and in some locales starts a cell at a semicolon."""
    pieces = printable(name).split(";")
    return ";".join("'" + piece if piece.lstrip(' "').startswith(tuple("=+-@")) else piece for piece in pieces)


def _names(by: Grouping, key: Key) -> dict[str, str | None]:
    if by in ("purpose", "day"):
        return {by: key[0]}
    provider = {"providerId": key[0], "provider": plain_provider(key[0])}
    return {**provider, "model": key[1]} if by == "model" else provider


def _fields(figures: Figures) -> Fields:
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
        "cost": None if figures.cost is None else pricing.as_text(figures.cost),
        "unpricedCalls": figures.unpriced,
        "unreportedCalls": figures.unreported,
    }


def _rounded(number: float | None, digits: int) -> float | None:
    return None if number is None else round(number, digits)
