"""The budget rules, in process."""

import json
import random
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import pytest
import trio

from provider_bridge.errors import SettingsError
from provider_bridge.protocol.chunks import Usage
from provider_bridge.protocol.failures import Failure, Refused
from provider_bridge.usage import budgets, periods, spending
from tests.usage.books import pick, sql

A_DOLLAR_A_TOKEN = "currency: USD\ntariffs: {p: {m: {input: 1000000, output: 1000000}}}\n"


async def start(books, *names, **about):
    entry = books.entry(*names, **about)
    await books.ledger.admit(entry)
    books.ledger.begin(entry)
    return entry


async def refusal(books, *names, **about):
    with pytest.raises(Refused) as caught, trio.fail_after(30):
        await start(books, *names, **about)
    assert (caught.value.status, caught.value.code, caught.value.retry_after) == (402, "BUDGET_EXCEEDED", None)
    return str(caught.value)


def used(books):
    return [budget["used"] for budget in json.loads(books.text("--json"))["budgets"]]


@pytest.mark.parametrize(
    ("limit", "name"), [("calls: 2", "2 calls"), ("tokens: 30", "30 tokens"), ("cost: 30", "$30.00")]
)
async def test_a_spent_budget_refuses_until_it_resets(books, monkeypatch, limit, name):
    now = datetime(2026, 5, 6, 23, 59).timestamp()
    monkeypatch.setattr(time, "time_ns", lambda: int(now * 10**9))
    books.configure(A_DOLLAR_A_TOKEN + f"budgets: [{{app: codex, per: day, {limit}}}]")
    for _ in range(2):
        books.end(await start(books, app="codex"), usage=Usage(10, 5))
    message = await refusal(books, app="codex")
    assert f"{name} a day for app codex is spent. It resets at 2026-05-07 00:00." in message
    books.end(await start(books, app="other"))
    assert books.total()["calls"] == 3
    for text in (books.text(), books.text("--html", "-")):
        assert f"{name} a day for app codex" in text
        assert "used (spent), resets 2026-05-07 00:00" in text
    now += 60
    await start(books, app="codex")


@pytest.mark.parametrize(
    ("selector", "covered"),
    [
        ("", [1, 1, 1]),
        ("provider: p,", [1, 1, 0]),
        ("model: m,", [1, 0, 1]),
        ("model: p/m,", [1, 0, 0]),
        ("model: 'm[1*',", [0, 1, 0]),
        ("app: a, provider: q,", [0, 0, 1]),
    ],
)
async def test_selectors_pick_calls_made_before_the_budget_and_after(books, selector, covered):
    def call_all():
        for provider, model in [("p", "m"), ("p", "m[1m]"), ("q", "m")]:
            books.call(provider=provider, model=model, app="a")

    books.open()
    call_all()
    books.configure(f"budgets: [{{{selector} per: month, calls: {2 * sum(covered)}}}]")
    provider, model = [("p", "m"), ("p", "m[1m]"), ("q", "m")][covered.index(1)]
    entry = books.entry(provider, model, app="a")
    await books.ledger.admit(entry)
    books.end(entry, "cancelled")  # it never began, so it counts for nothing
    call_all()
    assert used(books) == [2 * sum(covered)]
    assert sql(books.path, "SELECT sum(calls) FROM spending") == [(2 * sum(covered),)]
    await refusal(books, provider, model, app="a")


@pytest.mark.parametrize("seed", range(3))
async def test_a_crowd_overshoots_by_one_call_at_most_and_is_refused_only_once_it_is_spent(books, autojump_clock, seed):
    rng = random.Random(seed)
    books.configure(A_DOLLAR_A_TOKEN + "budgets: [{per: month, cost: 2000}]")
    costs, refused_at, running, most_running = [], [], set(), 0

    async def caller():
        nonlocal most_running
        max_tokens = rng.choice([100, 100, 100, 128_000])
        try:
            entry = await start(books, size=40, max_tokens=max_tokens)
        except Refused:
            refused_at.append(sum(costs))
            return
        running.add(entry.serial)
        most_running = max(most_running, len(running))
        await trio.sleep(rng.random())
        running.remove(entry.serial)
        costs.append(10 + rng.randrange(1, 101))
        books.end(entry, usage=Usage(10, costs[-1] - 10))

    async with trio.open_nursery() as nursery:
        for _ in range(100):
            nursery.start_soon(caller)
    assert 2000 <= min(refused_at) <= sum(costs) < 2000 + max(costs)
    assert most_running > 1
    assert used(books) == [str(sum(costs))]


async def test_a_waiting_call_follows_an_edit_and_holds_up_no_other_app(books, nursery, autojump_clock):
    books.configure("budgets: [{app: a, per: day, tokens: 500}]")
    await start(books, app="a")
    started = []

    async def wait():
        started.append(await start(books, app="a"))

    nursery.start_soon(wait)
    await start(books, app="b")
    await trio.sleep(1)
    assert not started
    books.configure("budgets: [{app: a, per: day, tokens: 5000000}]")
    await trio.sleep(1)
    assert started


async def test_a_budget_added_while_a_call_is_queued_applies_to_it(books):
    entry = books.open().entry()
    await books.ledger.admit(entry)
    books.configure("budgets: [{per: day, calls: 0}]")
    with pytest.raises(Refused):
        books.ledger.begin(entry)


@pytest.mark.parametrize(
    ("result", "tokens"),
    [
        ({"outcome": "succeeded", "reply_bytes": 80}, 120),
        ({"outcome": "succeeded", "reply_bytes": 80, "usage": Usage(0, 0)}, 120),
        ({"outcome": "succeeded", "reply_bytes": 80, "usage": Usage(7, 3)}, 10),
        ({"outcome": "succeeded", "reply_bytes": 80_000}, 100 + 500),
        ({"outcome": "cancelled"}, 100),
        ({"outcome": "cancelled", "reply_bytes": 80, "usage": Usage(7, 1)}, 27),
        ({"outcome": "failed", "failure": Failure("", "TIMEOUT")}, 100),
        ({"outcome": "failed", "failure": Failure("", "SERVER"), "reply_bytes": 80}, 120),
        ({"outcome": "failed", "failure": Failure("", "RATE_LIMIT")}, 0),
        ({"outcome": "failed", "failure": Failure("", "HTTP_404", 404)}, 0),
    ],
)
async def test_a_call_without_usage_counts_by_an_estimate_for_the_budget_alone(books, result, tokens):
    books.configure(A_DOLLAR_A_TOKEN + "budgets: [{per: day, tokens: 9999, cost: 9999}]")
    books.end(await start(books, size=400, max_tokens=500), **result)
    assert used(books) == [str(tokens), tokens]
    usage = result.get("usage")
    assert books.total()["cost"] == (usage and str(usage.input_tokens + usage.output_tokens))


@pytest.mark.parametrize(("seconds", "tokens"), [(30, 3000), (600, 5000)])
async def test_a_call_that_is_cut_off_before_any_output_counts_by_its_time(books, seconds, tokens):
    entry = await start(books.configure("budgets: [{per: day, tokens: 9999}]"), size=400, max_tokens=5000)
    entry.clock -= seconds
    books.end(entry, "cancelled")
    assert tokens <= used(books)[0] - 100 <= min(tokens + 500, 5000)


@pytest.mark.parametrize(
    ("selector", "model"),
    [
        ("model: llama", "llama:latest"),
        ("model: p/llama", "llama:latest"),
        ("model: '*ama'", "llama:latest"),
        ("model: 'llama:latest'", "llama"),
        ("app: Codex", "llama"),
    ],
)
async def test_a_budget_covers_each_spelling_of_a_name(books, selector, model):
    books.configure("").call(model=model, app="codex")
    books.configure(f"budgets: [{{{selector}, per: day, calls: 2}}]")
    books.end(await start(books, "p", model, app="codex"))
    assert "is spent" in await refusal(books, "p", model, app="codex")
    await start(books, "p", "llama:8b", app="curl")


@pytest.mark.parametrize(("name", "model"), [("llama", "llama:latest"), ("llama:latest", "llama")])
def test_a_tariff_may_leave_out_the_default_tag(books, name, model):
    books.configure(f"tariffs: {{p: {{'{name}': {{input: 1, output: 0}}, 'llama*': {{input: 9, output: 0}}}}}}")
    books.call(Usage(10**6, 0), model=model)
    assert books.total()["cost"] == "1"
    assert "matches no" not in books.text()


async def test_cached_tokens_without_a_price_still_count(books):
    books.configure(A_DOLLAR_A_TOKEN + "budgets: [{per: day, cost: 9999}]")
    books.end(await start(books), usage=Usage(1, 1, None, 10, 100))
    assert (used(books), books.total()["cost"]) == (["212"], None)


async def test_an_unpriced_model_is_refused_with_a_fix_that_works(books):
    budget = "budgets: [{per: day, cost: 5}]\n"
    message = await refusal(books.configure(budget), "p", "llama3.2:1b")
    assert "p/llama3.2:1b has no price" in message
    books.configure(budget + message[message.index("tariffs: {") :])
    await start(books, "p", "llama3.2:1b")


async def test_a_list_price_counts_from_the_first_call_but_never_as_another_currency(books, nursery):
    nursery.start_soon(books.configure("budgets: [{per: day, cost: 2}]").ledger.run)
    model = {"provider": "p", "model": "gpt-4o-2024-08-06", "vendor": "openai"}
    books.end(await start(books, **model), usage=Usage(10**8, 1))
    assert "is spent" in await refusal(books, **model)
    books.configure("currency: EUR\nbudgets: [{per: day, cost: 2}]")
    assert "only a list price, which is in dollars" in await refusal(books, **model)
    assert used(books) == ["0"]


async def test_with_the_ledger_off_a_budget_refuses(books):
    books.configure("usage: {enabled: false}\nbudgets: [{app: a, per: day, calls: 5}]")
    assert "usage.enabled is false" in await refusal(books, app="a")
    await start(books, app="b")


async def test_a_budget_waits_out_a_short_lock_and_refuses_in_a_long_one(books, nursery, monkeypatch):
    nursery.start_soon(books.configure("budgets: [{per: day, calls: 5}]").ledger.run)
    with closing(sqlite3.connect(books.path, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")

        async def unlock():
            await trio.sleep(0.05)
            db.execute("ROLLBACK")

        nursery.start_soon(unlock)
        await start(books)
        monkeypatch.setattr(budgets, "LEDGER_TIMEOUT", 0.1)
        db.execute("BEGIN IMMEDIATE")
        assert "database is locked" in await refusal(books)


async def test_the_running_totals_agree_with_the_calls(books):
    rng = random.Random(3)
    books.configure(
        "currency: USD\ntariffs: {p: {'*': {input: 0.27, output: 1.1, cacheRead: 0.07}}}\n"
        "budgets: [{app: a, per: month, tokens: 1e12}, {provider: p, model: m, per: week, cost: 1e6}]"
    )
    running = []
    for _ in range(300):
        running.append(await start(books, rng.choice("pq"), rng.choice("mn"), app=rng.choice(["a", "b", None])))
        if rng.random() < 0.9:
            usage = rng.choice([None, Usage(*rng.choices(range(9999), k=2), None, rng.randrange(99))])
            books.end(running.pop(rng.randrange(len(running))), usage=usage, cost=rng.choice([None, 0.01]))
    settings = books.entry().settings
    with closing(sqlite3.connect(books.path)) as db:
        for budget in settings.budgets:
            arguments = (db, budget, settings, time.time_ns() // 10**6, lambda run: True)
            progress = spending.look_up(*arguments)
            assert progress == spending.add_up(*arguments)
            assert min(progress.spent, progress.reserved) > Decimal(0)


@pytest.mark.parametrize(
    ("per", "start", "end"),
    [
        ("hour", "2026-03-29T12:00", "2026-03-29T13:00"),
        ("day", "2026-03-29", "2026-03-30"),
        ("week", "2026-03-23", "2026-03-30"),
        ("month", "2026-03-01", "2026-04-01"),
    ],
)
@pytest.mark.parametrize("place", ["Europe/Berlin", "Asia/Kathmandu"])
def test_periods_follow_the_local_calendar(zone, place, per, start, end):
    zone(place)
    now, *bounds = (
        round(datetime.fromisoformat(text).timestamp() * 1000) for text in ("2026-03-29T12:34:56.7", start, end)
    )
    assert list(periods.around(now, per)) == bounds


@pytest.mark.parametrize(
    ("budget", "cause"),
    [
        ("{per: day}", "needs a limit"),
        ("{cost: 5}", "needs `per`"),
        ("{per: daily, cost: 5}", "must be one of hour, day, week, month"),
        ("{per: day, cost: $5}", "no currency sign"),
        ("{per: day, tokens: 1M}", "whole number"),
        ("{per: day, cost: -1}", "must be a price"),
        ("{ap: a, per: day, cost: 5}", "did you mean `app`"),
        ("{app: , per: day, cost: 5}", "is empty"),
        ("{app: '*', per: day, cost: 5}", "leave it out"),
    ],
)
def test_a_mistake_in_a_budget_is_an_error(books, budget, cause):
    with pytest.raises(SettingsError, match=r":2: budgets\[0\]") as caught:
        books.configure(f"budgets:\n  - {budget}")
    assert cause in str(caught.value)


def test_budgets_show_before_any_call(books):
    books.state.mkdir()
    (books.state / "cordis.config.yml").write_text("budgets: [{per: hour, cost: 0.125}]")
    assert "$0.125 an hour for all calls" in books.text()
    [budget] = json.loads(books.text("--json"))["budgets"]
    assert pick(budget, "limit", "used", "currency", "spent") == ("0.125", "0", "USD", False)
    assert not books.path.exists()
