"""A report laid out along a chart's time axis."""

from collections.abc import Callable
from decimal import Decimal
from itertools import groupby
from typing import TypeVar

from provider_bridge.usage import periods
from provider_bridge.usage.charts import Layer, Step
from provider_bridge.usage.report import Figures, Report

Number = TypeVar("Number", int, Decimal)

MOST_STEPS = 100  # past this many days a chart shows weeks, and past this many weeks, months


class Timeline:
    """The report's calls in steps of an hour, a day, a week or a month."""

    def __init__(self, report: Report) -> None:
        days = len(report.days)
        self.unit = (
            "hour" if len(report.slots) > days
            else "day" if days <= MOST_STEPS
            else "week" if days <= 7 * MOST_STEPS
            else "month"
        )  # fmt: skip
        step_of = {slot: self._step(slot) for slot in report.slots}
        if report.by == "day" and self.unit != "hour":  # each row lies within one step, and has its times counted
            steps = groupby(report.rows.values(), lambda row: step_of[row.cells[0].slot])
            found = {step: Figures.union(list(rows), report.total.currency) for step, rows in steps}
        else:
            found = report.total.split(lambda cell: step_of[cell.slot])
        self.steps = list(dict.fromkeys(step_of.values()))
        self.figures = [found.get(step) or Figures([]) for step in self.steps]

    def layer(
        self, name: str, colour: str, measure: Callable[[Figures], Number | None], words: Callable[[Number | None], str]
    ) -> Layer:
        return layer_of(name, colour, self.figures, measure, lambda figures: words(measure(figures)))

    def _step(self, slot: periods.Slot) -> Step:
        day = slot.day
        if self.unit == "hour":
            hour = periods.local(slot.start_ms).astimezone()  # the zone tells apart the hour that comes twice
            return Step(f"{hour:%a %H:%M}", f"{hour:%a %F %H:%M %Z}")
        if self.unit == "month":
            return Step(f"{day:%b %Y}", f"{day:%B %Y}")
        if self.unit == "week":
            day -= day.weekday() * periods.DAY
        return Step(f"{day.day} {day:%b}", f"Week of {day}" if self.unit == "week" else f"{day:%a %F}")


def layer_of(
    name: str,
    colour: str,
    steps: list[Figures],
    measure: Callable[[Figures], Number | None],
    words: Callable[[Figures], str],
) -> Layer:
    values = [measure(figures) for figures in steps]
    texts = [words(figures) if figures.calls else "" for figures in steps]
    return Layer(name, colour, [None if value is None else float(value) for value in values], texts)
