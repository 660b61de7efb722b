"""The report as one page. It has no script and loads nothing, which its content security policy enforces."""

from datetime import datetime
from decimal import Decimal
from html import escape
from importlib import resources

from provider_bridge.usage import charts, wording
from provider_bridge.usage.charts import Layer, Meter
from provider_bridge.usage.report import IN_TIME, KEYS, Figures, Grouping, Key, Report
from provider_bridge.usage.timeline import Timeline, layer_of

COLOURS = ["blue", "teal", "amber", "violet", "pink"]
FAILURE_COLOURS = ["red", "amber", "violet", "pink"]
REST = "grey"
MOST_RANKED = 6
LEAST_WHOLE_TOP = 3  # a lower axis would have fractions on it


def as_html(report: Report) -> str:
    style = resources.files(__package__).joinpath("dashboard.css").read_text("utf-8")
    subtitle = wording.span(report) if report.rows else wording.NO_CALLS
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Model usage</title>
<style>{style}</style>
<main>
<header><h1>Model usage</h1><p>{escape(subtitle)}</p></header>
{_content(report) if report.rows else _budgets(report)}
<footer>Written by provider-bridge on {datetime.now().astimezone():%F at %H:%M %Z}.</footer>
</main>
</html>
"""


def _content(report: Report) -> str:
    timeline = Timeline(report)
    stacked_by: Grouping = "model" if report.by in IN_TIME else report.by
    groups = report.models if report.by in IN_TIME else report.rows
    colours = dict(zip(groups, COLOURS, strict=False))
    each = f"each {timeline.unit}"
    unpriced = wording.unpriced_models(report)
    notes = [
        *wording.notes(report),
        *([f"{wording.LACKING_PRICES} {', '.join(unpriced)}."] if unpriced else []),
        "Latency and speed are those of the calls that succeeded. Tokens count cached input once.",
    ]
    return f"""<div class="tiles">{_tiles(report)}</div>
{_budgets(report)}
<div class="cards">
{_card("Cost", f"{each}, by {stacked_by}", _cost_chart(timeline, stacked_by, colours, len(groups), report.total))}
{_card("Cost", "by app", _cost_by_app(report))}
{_card("Tokens", each, _token_chart(timeline))}
{_card("Latency", f"of a whole call, {each}", _latency_chart(timeline))}
{_card("Failures", f"{each}, by code", _failure_chart(timeline, report.total))}
{_card("Failures", "by model", _failures_by_model(report))}
</div>
{_card(f"By {report.by}", "", _table(report, colours))}
<ul class="notes">{"".join(f"<li>{escape(note)}</li>" for note in notes)}</ul>"""


def _tiles(report: Report) -> str:
    total = report.total
    priced = f"leaves out {wording.calls(total.unpriced)}" if total.unpriced else "every call is priced"
    cached = (
        "no cache use reported"
        if total.cache_share is None
        else f"{wording.percent(total.cache_share)} of input cached"
    )
    tiles = [
        ("Cost at today's prices" if report.repriced else "Cost", wording.cost(total), priced),
        ("Calls", wording.count(total.calls), f"{total.succeeded:,} succeeded"),
        ("Tokens", wording.compact(total.total_tokens), cached),
        ("Median latency", wording.duration(total.latency.median), f"p95 {wording.duration(total.latency.p95)}"),
        ("Failed", wording.percent(total.failure_share), f"{total.failed:,} failed, {total.cancelled:,} cancelled"),
    ]
    return "".join(
        f"<section><h2>{title}</h2><strong>{escape(value)}</strong><p>{escape(detail)}</p></section>"
        for title, value, detail in tiles
    )


def _card(title: str, detail: str, body: str) -> str:
    return f'<section class="card"><h2>{title} <small>{detail}</small></h2>{body}</section>'


def _nothing(reason: str) -> str:
    return f'<p class="nothing">{reason}</p>'


def _cost_chart(timeline: Timeline, by: Grouping, colours: dict[Key, str], groups: int, total: Figures) -> str:
    if not total.cost:
        return _nothing(
            "No call is priced. Add prices under tariffs." if total.cost is None else "No priced call cost anything."
        )
    names = {colour: wording.label(by, key) for key, colour in colours.items()}
    if groups > len(colours):
        names[REST] = f"{groups - len(colours)} more"
    stacks = [figures.split(lambda cell: colours.get(KEYS[by](cell), REST)) for figures in timeline.figures]
    layers = [
        layer_of(name, colour, [stack.get(colour) or Figures([]) for stack in stacks], lambda f: f.cost, wording.cost)
        for colour, name in names.items()
    ]

    def tick(amount: float) -> str:
        number = wording.compact(amount) if amount >= 1000 else f"{Decimal(f'{amount:g}'):f}"
        return wording.in_currency(number, total.currency)

    return charts.bars(timeline.steps, layers, tick, least_top=1e-6)


def _budgets(report: Report) -> str:
    meters = [
        Meter(
            wording.budget(progress.budget, progress.currency),
            progress.share,
            "red" if progress.is_spent else "amber" if progress.share >= 0.8 else "teal",
            wording.progress(progress),
        )
        for progress in report.budgets
    ]
    return _card("Budgets", "now", charts.meters(meters, "budgets")) if meters else ""


def _cost_by_app(report: Report) -> str:
    def size(figures: Figures) -> float:
        return float(figures.cost or 0) if report.total.cost else figures.calls

    rows = wording.first_few(report.apps, "app", MOST_RANKED)
    largest = max(size(figures) for _, figures in rows)
    return charts.meters(
        Meter(name, size(figures) / largest, "blue", f"{wording.calls(figures.calls)}, {wording.cost(figures)}")
        for name, figures in rows
    )


def _failures_by_model(report: Report) -> str:
    if not (rows := wording.first_few(report.failing_models, "model", MOST_RANKED)):
        return _nothing("No call failed.")
    largest = max(figures.failed for _, figures in rows)
    return charts.meters(
        Meter(
            name,
            figures.failed / largest,
            "red",
            f"{figures.failed:,} ({wording.percent(figures.failure_share)})",
            wording.failure_codes(figures),
        )
        for name, figures in rows
    )


def _token_chart(timeline: Timeline) -> str:
    layers = [
        timeline.layer("Input", "blue", lambda figures: figures.input_tokens, wording.compact),
        timeline.layer("Cache read", "sky", lambda figures: figures.cache_read_tokens, wording.compact),
        timeline.layer("Cache write", "violet", lambda figures: figures.cache_write_tokens, wording.compact),
        timeline.layer("Output", "teal", lambda figures: figures.output_tokens, wording.compact),
    ]
    if not (layers := [layer for layer in layers if any(layer.values)]):
        return _nothing("No token counts were reported.")
    return charts.bars(timeline.steps, layers, wording.compact, least_top=LEAST_WHOLE_TOP)


def _latency_chart(timeline: Timeline) -> str:
    if not any(figures.succeeded for figures in timeline.figures):
        return _nothing("No call succeeded.")
    layers = [
        timeline.layer("95th percentile", "amber", lambda figures: figures.latency.p95, wording.duration),
        timeline.layer("Median", "blue", lambda figures: figures.latency.median, wording.duration),
        timeline.layer("First token, median", "teal", lambda figures: figures.first_token.median, wording.duration),
    ]
    return charts.lines(timeline.steps, layers, _time_tick, least_top=LEAST_WHOLE_TOP)


def _time_tick(ms: float) -> str:
    return wording.duration(ms).replace(".0s", "s")


def _failure_chart(timeline: Timeline, total: Figures) -> str:
    if not total.failed:
        return _nothing("No call failed.")

    def layer(name: str, colour: str, codes: list[str]) -> Layer:
        return timeline.layer(
            name, colour, lambda figures: sum(figures.failures[code] for code in codes), wording.count
        )

    codes = [code for code, _ in total.failures.most_common()]
    layers = [layer(code, colour, [code]) for code, colour in zip(codes, FAILURE_COLOURS, strict=False)]
    if rest := codes[len(layers) :]:
        layers.append(layer(f"{len(rest)} more", REST, rest))
    return charts.bars(timeline.steps, layers, wording.compact, least_top=LEAST_WHOLE_TOP)


def _table(report: Report, colours: dict[Key, str]) -> str:
    def row(heading: str, figures: Figures) -> str:
        cells = "".join(f"<td>{escape(words(figures))}</td>" for words in wording.COLUMNS.values())
        return f'<tr><th scope="row">{heading}</th>{cells}</tr>\n'

    def name(key: Key) -> str:
        swatch = "" if report.by in IN_TIME else charts.swatch(colours.get(key, REST))
        return f"{swatch}<bdi>{escape(wording.label(report.by, key))}</bdi>"

    headings = "".join(f'<th scope="col">{heading}</th>' for heading in [report.by.title(), *wording.COLUMNS])
    return f"""<div class="scroll"><table><thead><tr>{headings}</tr></thead>
<tbody>{"".join(row(name(key), figures) for key, figures in report.rows.items())}</tbody>
<tfoot>{row("Total", report.total)}</tfoot></table></div>"""
