"""The report as text for 80 columns. A name is never cut or folded, so that grep finds it."""

import textwrap
from collections.abc import Iterator
from decimal import Decimal

import click

from provider_bridge.columns import GAP, aligned, width
from provider_bridge.usage import wording
from provider_bridge.usage.report import Figures, Report

WIDTH = 80
TABLES = [
    ["Calls", "OK", "Failed", "Cancelled", "Median", "p95"],
    ["Input", "Output", "Tokens", "Cached", "Tok/s", "Cost"],
]
MOST_FAILURE_CODES = 8
_EIGHTHS = " ▏▎▍▌▋▊▉"


def as_text(report: Report, most_bars: int | None = None) -> str:
    """With styles, which `click.echo` drops in a pipe."""
    if not report.rows:
        return wording.NO_CALLS + "\n"
    rows = [(wording.label(report.by, key), figures) for key, figures in report.rows.items()]
    unpriced = wording.unpriced_models(report)
    sections = [
        [click.style(f"Usage, {wording.span(report)}", bold=True)],
        *(list(_table(report.by.title(), columns, [*rows, ("Total", report.total)])) for columns in TABLES),
        list(_bars(report, most_bars)),
        [textwrap.fill(note, WIDTH) for note in [*_failures(report.total), *wording.notes(report)]],
        [wording.LACKING_PRICES, *(GAP + name for name in unpriced)] if unpriced else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _table(heading: str, columns: list[str], rows: list[tuple[str, Figures]]) -> Iterator[str]:
    names = [heading, *(name for name, _ in rows)]
    cells = [[wording.COLUMNS[column](figures) for column in columns] for _, figures in rows]
    lines = [GAP + line for line in aligned([columns, *cells], right=True)]
    room = WIDTH - len(lines[0])
    for number, (name, line) in enumerate(zip(names, lines, strict=True)):
        padding = room - width(name)
        text = name + (" " * padding if padding >= 0 else "\n" + " " * room) + line
        if number == len(rows):
            yield click.style("─" * WIDTH, dim=True)
        yield click.style(text, bold=True) if number in (0, len(rows)) else text


def _bars(report: Report, most: int | None) -> Iterator[str]:
    by_day = report.total.split(lambda cell: cell.slot.day)
    days = report.days[-most:] if most else report.days
    shown = [by_day.get(day) or Figures([]) for day in days]
    # With nothing to pay there would be no bars at all.
    measure = "Cost" if any(figures.cost for figures in shown) else "Calls"
    sizes = [(figures.cost or Decimal(0)) if measure == "Cost" else Decimal(figures.calls) for figures in shown]
    columns = ["Calls", "Failed", "Tokens", "Cost"]
    cells = [[wording.COLUMNS[column](figures) if figures.calls else "" for column in columns] for figures in shown]
    heading, *lines = (GAP + line for line in aligned([columns, *cells], right=True))
    room = WIDTH - len(f"{days[0]:%a %F}{GAP}{heading}")
    yield click.style(f"{measure} by day".ljust(WIDTH - len(heading)) + heading, bold=True)
    largest = max(sizes)
    for day, size, line in zip(days, sizes, lines, strict=True):
        eighths = max(1, int(size / largest * room * 8)) if size else 0
        bar = ("█" * (eighths // 8) + _EIGHTHS[eighths % 8]).rstrip().ljust(room)
        yield f"{day:%a %F}{GAP}{click.style(bar, fg='blue')}{line}" if line.strip() else f"{day:%a %F}"
    if len(days) < len(report.days):
        yield click.style(f"These are the last {len(days)} days. --since gives a bar for each day.", dim=True)


def _failures(total: Figures) -> list[str]:
    common = total.failures.most_common(MOST_FAILURE_CODES)
    if rest := total.failed - sum(number for _, number in common):
        common.append(("others", rest))
    return ["Failures: " + ", ".join(f"{code} ({number:,})" for code, number in common) + "."] if common else []
