"""The report as text. A name is never cut or folded, so that grep finds it."""

import textwrap
from collections.abc import Iterable, Iterator
from decimal import Decimal

import click

from provider_bridge import columns
from provider_bridge.columns import GAP, aligned
from provider_bridge.usage import periods, wording
from provider_bridge.usage.reader import Call
from provider_bridge.usage.report import Figures, Report

NARROWEST, WIDEST = 60, 160
TABLES = [
    ["Calls", "OK", "Failed", "Cancelled", "Median", "p95"],
    ["Input", "Output", "Tokens", "Cached", "Tok/s", "Cost"],
]
SUMMARY = ["Calls", "Failed", "Tokens", "Cost"]
MOST_ROWS_IN_SUMMARY = 8
BUDGET_BAR = 12  # columns
_EIGHTHS = " ▏▎▍▌▋▊▉"


def as_text(report: Report, width: int, most_bars: int | None = None) -> str:
    """With styles, which `click.echo` drops in a pipe."""
    width = min(max(width, NARROWEST), WIDEST)
    unpriced = wording.unpriced_models(report)
    sections = [
        *(_figures(report, width, most_bars) if report.rows else [[wording.NO_CALLS]]),
        list(_budgets(report, width)),
        [textwrap.fill(note, width, break_long_words=False, break_on_hyphens=False) for note in wording.notes(report)],
        [wording.LACKING_PRICES, *(GAP + name for name in unpriced)] if unpriced else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def calls_as_text(calls: list[Call]) -> str:
    if not calls:
        return wording.NO_CALLS + "\n"
    names, numbers = [["Started", "App", "Model", "Result"]], [["Time", "Input", "Cached", "Output", "Cost"]]
    for call in calls:
        series = call.series
        model = wording.label("model", (series.provider, series.model))
        result = call.code or ("ok" if call.outcome == "succeeded" else call.outcome)
        names.append([f"{periods.local(call.started_ms):%F %T}", wording.label("app", (series.app,)), model, result])
        tokens = map(wording.compact, (call.input_tokens, call.cache_read_tokens, call.output_tokens))
        cost = wording.money(call.cost, series.currency, is_listed=series.source == "list")
        numbers.append([wording.duration(call.duration_ms), *tokens, cost])
    left = aligned(names)
    size = max(map(columns.width, left))
    lines = [columns.padded(a, size) + GAP + b for a, b in zip(left, aligned(numbers, right=True), strict=True)]
    if any(call.series.source == "list" and call.cost is not None for call in calls):
        lines += ["", wording.LIST_PRICES]
    return "\n".join([click.style(lines[0], bold=True), *lines[1:]]) + "\n"


def _figures(report: Report, width: int, most_bars: int | None) -> Iterator[list[str]]:
    yield [click.style(f"Usage, {wording.span(report)}", bold=True)]
    rows = [
        *((wording.label(report.by, key), figures) for key, figures in report.rows.items()),
        ("Total", report.total),
    ]
    joined = [*TABLES[0], *TABLES[1]]
    needed = max(columns.width(name) for name, _ in rows) + len(_numbers(joined, [row for _, row in rows])[0])
    for headings in [joined] if needed <= width else TABLES:
        *lines, total = _table(report.by.title(), headings, rows, width)
        yield [*lines, click.style("─" * width, dim=True), click.style(total, bold=True)]
    if report.by != "app" and any(app for (app,) in report.apps):
        apps = wording.first_few(report.apps, "app", MOST_ROWS_IN_SUMMARY)
        yield list(_table("App", SUMMARY, apps, width))
    yield list(_bars(report, width, most_bars))
    yield list(_failures(report, width))


def _table(heading: str, headings: list[str], rows: list[tuple[str, Figures]], width: int) -> Iterator[str]:
    lines = _numbers(headings, [figures for _, figures in rows])
    room = max(width - len(lines[0]), 0)
    for number, (name, line) in enumerate(zip([heading, *(name for name, _ in rows)], lines, strict=True)):
        padding = room - columns.width(name)
        text = name + (" " * padding if padding >= 0 else "\n" + " " * room) + line
        yield text if number else click.style(text, bold=True)


def _numbers(headings: list[str], rows: Iterable[Figures]) -> list[str]:
    cells = [[wording.COLUMNS[heading](row) if row.calls else "" for heading in headings] for row in rows]
    return [GAP + line for line in aligned([headings, *cells], right=True)]


def _bars(report: Report, width: int, most: int | None) -> Iterator[str]:
    by_day = report.total.split(lambda cell: cell.slot.day)
    days = report.days[-most:] if most else report.days
    shown = [by_day.get(day) or Figures([]) for day in days]
    # With nothing to pay there would be no bars at all.
    measure = "Cost" if any(figures.cost for figures in shown) else "Calls"
    sizes = [(figures.cost or Decimal(0)) if measure == "Cost" else Decimal(figures.calls) for figures in shown]
    heading, *lines = _numbers(SUMMARY, shown)
    room = max(width - len(f"{days[0]:%a %F}{GAP}{heading}"), 1)
    yield click.style(f"{measure} by day".ljust(width - len(heading)) + heading, bold=True)
    largest = max(sizes)
    for day, size, line in zip(days, sizes, lines, strict=True):
        bar = click.style(_bar(float(size and size / largest), room), fg="blue")
        yield f"{day:%a %F}{GAP}{bar}{line}" if line.strip() else f"{day:%a %F}"
    if len(days) < len(report.days):
        yield click.style(f"These are the last {len(days)} days. --since gives a bar for each day.", dim=True)


def _bar(share: float, room: int) -> str:
    eighths = max(1, int(min(share, 1) * room * 8)) if share else 0
    return ("█" * (eighths // 8) + _EIGHTHS[eighths % 8]).rstrip().ljust(room)


def _failures(report: Report, width: int) -> Iterator[str]:
    if report.failing_models:
        yield click.style("Failures", bold=True)
    for name, figures in wording.first_few(report.failing_models, "model", MOST_ROWS_IN_SUMMARY):
        text = f"{name}: {wording.failures(figures)}"
        if columns.width(text) <= width:
            yield text
        else:
            yield f"{name}:"
            yield textwrap.fill(wording.failures(figures), width, initial_indent=GAP, subsequent_indent=GAP)


def _budgets(report: Report, width: int) -> Iterator[str]:
    if report.budgets:
        yield click.style("Budgets", bold=True)
    names = [wording.budget(progress.budget, progress.currency) for progress in report.budgets]
    states = list(map(wording.progress, report.budgets))
    size = max(map(columns.width, names), default=0)
    fits = size + BUDGET_BAR + 2 + 2 * len(GAP) + max(map(len, states), default=0) <= width
    for progress, name, state in zip(report.budgets, names, states, strict=True):
        bar = click.style(_bar(progress.share, BUDGET_BAR), fg="red" if progress.is_spent else "blue")
        start = columns.padded(name, size) if fits else name + "\n"
        yield f"{start}{GAP}[{bar}]{GAP}{state}"
