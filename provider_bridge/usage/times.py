"""Exact percentiles of whole milliseconds, quick enough for a million of them."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, chain
from typing import NamedTuple

import msgspec

_integers = msgspec.json.Decoder(list[int]).decode


class _Histogram(NamedTuple):
    values: list[int]  # each one once, in order
    below: list[int]  # how many times are less than each value, and then how many there are in all


class Times:
    def __init__(self, histograms: list[_Histogram]) -> None:
        self._histograms = histograms

    @classmethod
    def parse(cls, lists: Iterable[str]) -> "Times":
        """From lists with commas. Many times are equal, so counting first leaves far fewer to sort."""
        counts = Counter(chain.from_iterable(_integers(f"[{text}]") for text in lists))
        values = sorted(counts)
        return cls([_Histogram(values, [0, *accumulate(map(counts.__getitem__, values))])] if values else [])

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
        longest = max(values[-1] for values, _ in self._histograms)
        return bisect_left(range(longest + 1), self._up_to(longest) * percent / 100, key=self._up_to)

    def _up_to(self, ms: int) -> int:
        return sum(below[bisect_right(values, ms)] for values, below in self._histograms)
