"""Exact percentiles of whole milliseconds, quick enough for a million of them."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import msgspec

_integers = msgspec.json.Decoder(list[int]).decode

_WORTH_COUNTING = 100_000  # characters. Among more times, so many are equal that counting them beats sorting them


class _Histogram(NamedTuple):
    values: list[int]  # in order
    below: Sequence[int]  # how many times come before each value, and then how many there are in all


class Times:
    def __init__(self, histograms: list[_Histogram]) -> None:
        self._histograms = histograms

    @classmethod
    def parse(cls, lists: list[str]) -> "Times":
        """Read comma-separated lists of milliseconds."""
        times = chain.from_iterable(_integers(f"[{text}]") for text in lists)
        if sum(map(len, lists)) < _WORTH_COUNTING:
            values = sorted(times)
            return cls([_Histogram(values, range(len(values) + 1))] if values else [])
        counts = Counter(times)
        values = sorted(counts)
        return cls([_Histogram(values, [0, *accumulate(map(counts.__getitem__, values))])])

    @classmethod
    def union(cls, parts: Iterable["Times"]) -> "Times":
        return cls([histogram for part in parts for histogram in part._histograms])

    @property
    def median(self) -> int | None:
        return self._percentile(50)

    @property
    def p95(self) -> int | None:
        return self._percentile(95)

    def _percentile(self, percent: int) -> int | None:
        """By nearest rank: the least time that this share of them are at or below."""
        if not self._histograms:
            return None
        if len(self._histograms) == 1:
            values, below = self._histograms[0]
            return values[bisect_left(below, below[-1] * percent / 100) - 1]
        longest = max(values[-1] for values, _ in self._histograms)
        return bisect_left(range(longest + 1), self._up_to(longest) * percent / 100, key=self._up_to)

    def _up_to(self, ms: int) -> int:
        return sum(below[bisect_right(values, ms)] for values, below in self._histograms)
