"""Where a call's price comes from, and in which currency."""

import json
import random
import sys
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
import trio
from genai_prices.data import providers

from provider_bridge.apis.routes import Route
from provider_bridge.protocol.chunks import Usage
from provider_bridge.usage import prices, rates, wording
from provider_bridge.usage.price_list import list_price
from tests.usage.books import pick

MILLION = Usage(10**6, 0)
LISTED = {"model": "gpt-4o-2024-08-06", "vendor": "openai"}  # $2.50 for a million tokens of input


def instant(text):
    return round(datetime.fromisoformat(text + "Z").timestamp() * 1000)


def last(books, number):
    calls = json.loads(books.text("--json", "--last", number))["calls"]
    return [pick(call, "cost", "currency", "priceSource") for call in calls]


@pytest.mark.parametrize(
    ("url", "is_priced"),
    [
        ("https://api.openai.com/v1", True),
        ("https://API.openai.com:443/v1?key=secret", True),
        ("https://api.openai.com.example.org/v1", False),
        ("https://api.openai.com@example.org/v1", False),
        ("https://example.org/api.openai.com", False),
        ("https://api.openai.com:8443/v1", False),
        ("http://api.openai.com/v1", False),
    ],
)
def test_a_list_price_goes_by_the_real_host(url, is_priced):
    vendor = rates.vendor_of(Route(id="p", display_name="p", base_url=url, compat=None))
    assert "secret" not in (vendor or "")
    assert bool(vendor and list_price(vendor, "gpt-4o")) == is_priced


@pytest.mark.parametrize(("tier", "is_priced"), [("auto", True), ("flex", False)])
def test_a_route_in_another_service_tier_has_no_list_prices(tier, is_priced):
    url, extra = "https://api.openai.com/v1", {"service_tier": tier}
    route = Route(id="p", display_name="p", base_url=url, compat=None, extra_body=extra)
    assert bool(rates.vendor_of(route)) == is_priced


@pytest.mark.parametrize(
    ("vendor", "model"),
    [
        ("my-openai-proxy", "gpt-4o"),
        ("openai-codex", "gpt-4o"),
        ("openai", "no-such-model"),
        ("https://api.z.ai/api/coding/paas/v4", "glm-4.6"),
        ("https://api.perplexity.ai", "sonar"),  # it has a fee for each request
    ],
)
def test_what_the_list_cannot_say_stays_unpriced(vendor, model):
    assert list_price(vendor, model) is None


def test_deepseek_has_peak_hours_on_working_days_only():
    listed = list_price("deepseek-official", "deepseek-flash")
    year = datetime.now().year + 1
    holiday = next(day for day in (datetime(year, 10, n) for n in (1, 2, 3)) if day.weekday() < 5)
    times = ["2026-11-04T02:00", "2026-11-04T04:00", "2026-11-07T02:00", f"{holiday:%F}T02:00"]
    peak, *others = (listed.tariff(instant(time), 0).output for time in times)
    assert others == [peak / 2] * 3


def test_rates_agree_with_the_library_for_every_date_tier_and_model():
    rng = random.Random(1)
    compared = 0
    for provider in providers:
        for model in provider.models if provider.id in ("anthropic", "openai", "google", "mistral", "groq") else ():
            if not (listed := list_price(provider.id, model.id)):
                continue
            thresholds = [above for rate in listed.rates for above, _ in rate.tiers if above > 0]
            for tokens in {1000, *thresholds, *(above + 1 for above in thresholds)}:
                when = datetime(2027, 1, 1, tzinfo=UTC) - timedelta(hours=rng.randrange(20_000))
                tariff = listed.tariff(round(when.timestamp() * 1000), tokens)
                cached = 500 if tariff.cache_read is not None else 0
                ours = (tokens - cached) * tariff.input + cached * (tariff.cache_read or 0) + 70 * tariff.output
                usage = genai_prices.Usage(input_tokens=tokens, cache_read_tokens=cached, output_tokens=70)
                theirs = genai_prices.calc_price(usage, model.id, provider_id=provider.id, genai_request_timestamp=when)
                assert ours / 10**6 == pytest.approx(theirs.total_price), (provider.id, model.id, tokens)
                compared += 1
    assert compared > 200


async def test_a_tariff_comes_first_then_the_reported_cost_then_the_list(books, nursery):
    nursery.start_soon(books.configure("currency: usd\ntariffs: {mine: {'*': {input: 7, output: 7}}}").ledger.run)
    books.call(MILLION, provider="mine", cost=0.5, **LISTED, at="2026-12-01T10:00")
    books.call(MILLION, cost=0.000123456, **LISTED, at="2026-12-01T11:00")
    books.call(MILLION, **LISTED, at="2026-12-01T12:00")  # it ends before the list has been read
    books.call(MILLION, model=LISTED["model"], at="2026-12-01T13:00")
    await books.ledger.settle()
    assert last(books, 9) == [
        ("7", "USD", "tariff"),
        ("0.000123456", "USD", "provider"),
        ("2.5", "USD", "list"),
        (None, None, None),
    ]
    assert pick(books.total(), "calls", "cost", "currency", "listPricedCalls") == (4, "9.500123456", "USD", 1)
    for arguments in ([], ["--html", "-"], ["--last", 2]):
        assert wording.LIST_PRICES in books.text(*arguments)
    assert "~$9.50" in books.text()

    # The tier goes by the input that the call turns out to have, cached or not.
    tiered = {"model": "gemini-2.5-pro", "vendor": "google", "size": 900_000}
    books.call(Usage(200_000, 0), at="2026-06-01T10:00", **tiered)
    books.call(Usage(100_000, 0, None, 100_001), at="2026-06-01T11:00", **tiered)
    await books.ledger.settle()
    assert [cost for cost, *_ in last(books, 9)[:-4]] == ["0.25", "0.27500025"]


async def test_calls_go_on_when_the_list_cannot_be_read(books, nursery, monkeypatch):
    monkeypatch.setattr(prices, "LOOKUP_COMMAND", [sys.executable, "-c", "exit(1)"])
    nursery.start_soon(books.configure("").ledger.run)
    books.call(MILLION, **LISTED)
    with trio.fail_after(20):
        await books.ledger.settle()
    assert last(books, 1) == [(None, None, None)]


@pytest.mark.parametrize("cost", [-1, float("nan"), float("inf"), 1e30])
def test_an_impossible_reported_cost_is_unknown(books, cost):
    books.configure("").call(cost=cost)
    assert last(books, 1) == [(None, None, None)]


@pytest.mark.parametrize(
    ("stated", "currency", "text"), [("", None, "3.00 + $2.00"), ("currency: EUR", "EUR", "3.00 EUR + $2.00")]
)
def test_dollars_are_added_to_nothing_else(books, stated, currency, text):
    tariffs = "\ntariffs: {p: {m: {input: 3, output: 3}}}"
    books.configure(stated + tariffs).call(MILLION)
    books.call(model="other", cost=2)
    assert pick(books.total(), "cost", "currency", "otherCosts") == ("3", currency, {"USD": "2"})
    assert text in books.text()
    assert text in books.text("--html", "-")
    assert books.text("--csv", "--by", "day").endswith(",2 USD\n")
    books.configure("currency: USD" + tariffs)  # this names the currency of old tariffs only if they had none
    assert books.total()["cost"] == ("2" if currency else "5")


def test_the_closest_tariff_wins(books):
    patterns = {"*": 1, "gpt-*": 2, "gpt-*-mini": 3, "gpt-5-mini": 4, "a[1]?": 5}
    books.configure(json.dumps({"tariffs": {"p": {key: {"input": n, "output": 0} for key, n in patterns.items()}}}))
    expected = {"x/y": "1", "gpt-5": "2", "gpt-4-mini": "3", "gpt-5-mini": "4", "a[1]?": "5", "a1x": "1"}
    for model in expected:
        books.call(MILLION, model=model)
    assert {row["model"]: row["cost"] for row in books.rows()} == expected


def test_usage_names_a_tariff_that_matches_nothing_or_lacks_a_price(books):
    books.configure("tariffs: {p: {'m*': {input: 1, output: 1}, fine: {input: 1, output: 1}, typo: {input: 1}}}")
    books.call(Usage(1, 1, None, 5))
    books.call(model="fine")
    problems = json.loads(books.text("--json"))["warnings"]
    assert problems == [
        "The tariff for p/m* lacks cacheRead, which its calls need.",
        "The tariff for p/typo matches no model that is configured or has been called.",
    ]
    assert all(problem in books.text() and problem in books.text("--html", "-") for problem in problems)
