"""Taking a figure, and printing figures as Markdown."""

import statistics
import time
from collections.abc import Callable, Iterable

SCALES = (1, 10)


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(name: str, *cells: str) -> None:
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def figure(value: float) -> str:
    return f"{value:.1f}" if value < 10 else f"{value:,.0f}"


def at_scales(measure: Callable[[int], float], scales: Iterable[int] = SCALES) -> str:
    return " / ".join(figure(measure(scale)) for scale in scales)


def repeated(once: Callable[[], object], read: Callable[[], float] = time.perf_counter, seconds: float = 0.4) -> float:
    """The median growth of `read` in a call of `once`, in ms. The first call is a warm-up, unless it takes long."""
    taken, began = [], time.perf_counter()
    while not taken or (time.perf_counter() - began < (seconds if len(taken) > 3 else 2 * seconds)):
        before = read()
        once()
        taken.append(read() - before)
    return statistics.median(taken[1:] or taken) * 1e3
