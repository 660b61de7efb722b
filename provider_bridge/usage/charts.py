"""Charts in plain HTML and SVG. Only the shapes stretch with the page; the text keeps its size."""

import math
from collections.abc import Callable, Iterable
from html import escape
from itertools import groupby
from typing import NamedTuple

MOST_GRID_LINES = 5
MOST_TIME_LABELS = 4


class Layer(NamedTuple):
    """One series of a chart, with a value and its wording for each step in time."""

    name: str
    colour: str  # a class in dashboard.css
    values: list[float | None]
    texts: list[str]


class Step(NamedTuple):
    short: str  # on the axis
    long: str  # in the tooltip


class Meter(NamedTuple):
    """A horizontal bar."""

    name: str
    share: float
    colour: str
    text: str
    tooltip: str = ""


def meters(rows: Iterable[Meter], kind: str = "") -> str:
    items = (
        f'<li title="{escape(row.tooltip)}"><bdi>{escape(row.name)}</bdi><span>{escape(row.text)}</span>'
        f'<div><div class="{row.colour}" style="width: {min(row.share, 1):.1%}"></div></div></li>'
        for row in rows
    )
    return f'<ul class="meters {kind}">{"".join(items)}</ul>'


def bars(steps: list[Step], layers: list[Layer], tick: Callable[[float], str], least_top: float) -> str:
    stacks = [[layer.values[n] or 0 for layer in layers] for n in range(len(steps))]
    grid = _grid(max(least_top, *map(sum, stacks)))
    shapes = []
    for n, stack in enumerate(stacks):
        y = 100.0
        for layer, value in zip(layers, stack, strict=True):
            if value:
                height = value / grid[-1] * 100
                y -= height
                shapes.append(
                    f'<rect class="{layer.colour}" x="{n}.14" y="{y:.2f}" width=".72" height="{height:.2f}"/>'
                )
    return _frame(steps, layers, shapes, [tick(height) for height in grid])


def lines(steps: list[Step], layers: list[Layer], tick: Callable[[float], str], least_top: float) -> str:
    grid = _grid(max(least_top, *(value or 0 for layer in layers for value in layer.values)))
    shapes = []
    for layer in layers:
        points = [
            None if value is None else f"{n}.5 {100 - value / grid[-1] * 100:.2f}"
            for n, value in enumerate(layer.values)
        ]
        # A gap in the data is a gap in the line, and `h0` makes a dot of a point with no neighbour.
        path = "".join(f"M{'L'.join(filter(None, run))}h0" for known, run in groupby(points, bool) if known)
        dots = "".join(f"M{point}h0" for point in points if point)
        shapes += [f'<path class="{layer.colour}" d="{path}"/>', f'<path class="dots {layer.colour}" d="{dots}"/>']
    return _frame(steps, layers, shapes, [tick(height) for height in grid])


def swatch(colour: str) -> str:
    return f'<i class="{colour}"></i>'


def _grid(largest: float) -> list[float]:
    """Round heights for the grid lines, from the lowest above zero to the first that holds `largest`."""
    unit = 10.0 ** math.floor(math.log10(largest / MOST_GRID_LINES))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * MOST_GRID_LINES >= largest)
    return [step * n for n in range(1, math.ceil(largest / step) + 1)]


def _frame(steps: list[Step], layers: list[Layer], shapes: list[str], ticks: list[str]) -> str:
    scale = "".join(f"<span>{tick}</span>" for tick in [*reversed(ticks), "0"])
    stride = math.ceil(len(steps) / MOST_TIME_LABELS)
    columns = []
    for n, step in enumerate(steps):
        axis_label = f"<time>{step.short}</time>" if n % stride == stride // 2 else ""
        side = "left" if n >= len(steps) / 2 else "right"
        columns.append(f'<div>{axis_label}<div class="tip {side}"><b>{step.long}</b>{_tip(layers, n)}</div></div>')
    legend = "".join(f"<li>{swatch(layer.colour)}<bdi>{escape(layer.name)}</bdi></li>" for layer in layers)
    return f"""<div class="chart"><div class="ticks">{scale}</div><div class="plot" style="--lines: {len(ticks)}">
<svg viewBox="0 0 {len(steps)} 100" preserveAspectRatio="none" aria-hidden="true">{"".join(shapes)}</svg>
<div class="steps">{"".join(columns)}</div></div></div><ul class="legend">{legend}</ul>"""


def _tip(layers: list[Layer], n: int) -> str:
    return "".join(
        f"<p>{swatch(layer.colour)}<bdi>{escape(layer.name)}</bdi><b>{escape(layer.texts[n])}</b></p>"
        for layer in layers
        if layer.texts[n]
    )
