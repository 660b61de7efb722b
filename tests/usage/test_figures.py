import math
import random
from collections import Counter, defaultdict
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.protocol.chunks import Usage
from provider_bridge.usage.times import Times
from tests.usage.books import pick

PRICES = {"input": "3", "output": "15"}


@pytest.mark.parametrize(
    ("prices", "usage", "cost"),
    [
        (PRICES, Usage(1000, 100), "0.0045"),
        (PRICES, Usage(1000, 100, cache_read_tokens=0, cache_write_tokens=0), "0.0045"),
        (PRICES, Usage(1000, 100, reasoning_tokens=60), "0.0045"),
        (PRICES | {"cache_read": "0.3", "cache_write": "3.75"}, Usage(1000, 100, None, 2000, 400), "0.0066"),
        ({"input": "0", "output": "0"}, Usage(1000, 100), "0"),
        ({"input": "1." + "0" * 40 + "1", "output": "0"}, Usage(10**6, 0), "1." + "0" * 40 + "1"),
        ({"input": "0.01", "output": "0"}, Usage(1, 0), "0.00000001"),
        (PRICES, Usage(1000, 100, cache_read_tokens=1), None),
        (PRICES, Usage(1000, 100, cache_write_tokens=1), None),
        (PRICES, Usage(None, 100), None),
        (PRICES, Usage(total_tokens=1100), None),
        (PRICES, None, None),
        ({"input": "3"}, Usage(1000, 100), None),
        ({}, Usage(0, 0), None),
    ],
)
def test_a_call_is_priced_exactly_or_not_at_all(books, prices, usage, cost):
    books.open(**prices).call(usage)
    assert pick(books.total(), "cost", "unpricedCalls") == (cost, int(cost is None))


def test_an_unpriced_call_adds_its_tokens_and_no_cost(books):
    books.open(**PRICES)
    for usage in (Usage(1000, 100), Usage(500, 50, cache_read_tokens=9), None):
        books.call(usage)
    assert pick(books.total(), "inputTokens", "cost", "unpricedCalls", "unreportedCalls") == (1500, "0.0045", 2, 1)
    assert "Cost leaves out 2 calls of 3" in books.text()


def test_calls_keep_their_price_until_asked_for_todays(books):
    books.open().call(Usage(10**6, 0))
    books.open(input=1, output=1).call(Usage(10**6, 0))
    books.open(input=2, output=2).call(Usage(10**6, 0))
    (books.state / "cordis.config.yml").write_text("tariffs: {p: {m: {input: 0.1, output: 0.1}}}")
    assert [pick(row, "cost", "unpricedCalls") for row in books.rows()] == [("3", 1)]
    assert [pick(row, "cost", "unpricedCalls") for row in books.rows("--reprice")] == [("0.3", 0)]
    assert "today's prices" in books.text("--reprice")


def test_broken_settings_matter_only_for_prices_or_when_named(books):
    books.open().call()
    config = books.state / "cordis.config.yml"
    config.write_text("tariffs: [")
    assert [books.run(*arguments).exit_code for arguments in ([], ["--reprice"], ["--config", config])] == [0, 78, 78]


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (Usage(36, 20, 120, 64, None, 15), (36, 20, 64, 120, 0.64)),
        (Usage(36, 20, 184, 64), (36, 20, 64, 120, 0.64)),
        (Usage(36, 20), (36, 20, None, 56, None)),
        (Usage(36, 0, None, 0), (36, 0, 0, 36, 0)),
        (Usage(None, 20), (None, 20, None, None, None)),
        (Usage(total_tokens=56), (None, None, None, 56, None)),
        (None, (None,) * 5),
    ],
)
def test_cached_input_counts_once_and_unknown_is_never_zero(books, usage, expected):
    books.open().call(usage)
    assert (
        pick(books.total(), "inputTokens", "outputTokens", "cacheReadTokens", "totalTokens", "cacheShare") == expected
    )


def test_speed_is_that_of_the_calls_that_succeeded(books, monkeypatch):
    monkeypatch.setattr("time.perf_counter", lambda: 0.0)
    books.open()
    for seconds in range(1, 21):
        books.call(Usage(1, 50 * seconds), seconds=seconds, first_token=seconds / 10)
    books.call(None, seconds=11, first_token=1.1)
    books.call(code="TIMEOUT", seconds=300)
    books.call(outcome="cancelled", seconds=200, first_token=100)
    names = ("latencyMedianMs", "latencyP95Ms", "firstTokenMedianMs", "tokensPerSecond")
    assert pick(books.total(), *names) == (11_000, 19_000, 1100, 50)


@given(st.lists(st.lists(st.integers(0, 9) | st.integers(0, 10**7), min_size=1), min_size=1))
def test_percentiles_of_parts_are_those_of_the_sorted_whole(parts):
    times = Times.union(Times.parse([",".join(map(str, part))]) for part in parts)
    whole = sorted(value for part in parts for value in part)
    ranks = [math.ceil(Fraction(len(whole) * percent, 100)) for percent in (50, 95)]
    assert [times.median, times.p95] == [whole[rank - 1] for rank in ranks]


def test_percentiles_of_many_equal_times_are_exact():
    many = ",".join(map(str, range(1, 1001)))
    times = Times.union([Times.parse([many] * 99), Times.parse([many])])
    assert (times.median, times.p95) == (500, 950)


def test_each_grouping_matches_a_tally_made_call_by_call(books):
    rng = random.Random(5)
    prices = {"input": "0.27", "output": "1.1", "cache_read": "0.07"}
    books.open(**prices)
    tallies = defaultdict(lambda: defaultdict(Counter))
    for _ in range(400):
        day = str(date(2026, 1, 1) + timedelta(rng.randrange(9)))
        names = {"provider": rng.choice("ppq"), "model": rng.choice("mmn"), "purpose": rng.choice([None, "compaction"])}
        outcome = rng.choice(["succeeded", "failed", "cancelled"])
        counts = [rng.choice([None, 0, *rng.choices(range(9999), k=size)]) for size in (9, 9, 2, 1)]
        books.call(
            Usage(*counts[:2], None, *counts[2:]), outcome=outcome, at=f"{day}T{rng.randrange(24):02}:00", **names
        )
        tally = {"calls": 1, outcome: 1, "inputTokens": counts[0] or 0, "cacheWriteTokens": counts[3] or 0}
        if (names["provider"], names["model"]) == ("p", "m") and None not in counts[:2] and not counts[3]:
            parts = zip(prices.values(), counts, strict=False)
            tally["cost"] = sum(Decimal(price) * (count or 0) for price, count in parts) / 10**6
        else:
            tally["unpricedCalls"] = 1
        keys = names | {"model": (names["provider"], names["model"]), "day": day}
        for by, key in keys.items():
            tallies[by][key].update(tally)
    fields = ["calls", "succeeded", "failed", "cancelled", "inputTokens", "cacheWriteTokens", "cost", "unpricedCalls"]
    for by, expected in tallies.items():
        found = {
            pick(row, "provider", "model") if by == "model" else row[by]: Counter(
                {field: Decimal(row[field] or 0) for field in fields}
            )
            for row in books.rows("--by", by)
        }
        assert found == expected
