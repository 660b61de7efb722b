"""The ledger behind a real daemon."""

import json
import random
import resource
import sqlite3
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from decimal import Decimal

import pytest

from provider_bridge import BridgeError, CallFailed, Refused
from provider_bridge.usage import database
from tests.support.bridge import Bridge, eventually, route
from tests.support.endpoint import event
from tests.usage.books import pick, sql

PRICES = {"input": 0.27, "output": 1.1, "cacheRead": 0.07}
OUTCOMES = ("calls", "succeeded", "failed", "cancelled")


def report(bridge, *arguments):
    result = bridge.run("usage", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def outcomes(bridge):
    return pick(report(bridge)["total"], *OUTCOMES)


def ledger(bridge):
    return bridge.services()["ledger"]


def hang(bridge, stack, provider="p", model="m"):
    """Start a call that gets one token and then nothing, until `stack` closes."""
    stream = stack.enter_context(bridge.client.stream("tokens=1 then=hang", model=f"{provider}/{model}"))
    next(stream.text())


class Tally:
    """An endpoint that keeps its own books, by model."""

    def __init__(self):
        self.models = defaultdict(Counter)
        self.hangs_are = "cancelled"
        self._rng = random.Random(7)

    async def respond(self, exchange):
        books = self.models[exchange.json["model"]]
        books["calls"] += 1
        if "fault" in exchange.script:
            books["failed"] += 1
            await exchange.reply(int(exchange.script["fault"]), {"error": {"message": exchange.body.decode()}})
            return
        exchange.begin()
        if "then" in exchange.script:
            books[self.hangs_are] += 1
            await exchange.send(event({"content": "PLANTED-REPLY"}))
            await exchange.hang()
        fresh, cached, output = (self._rng.randrange(1, 5000) for _ in range(3))
        books.update(succeeded=1, inputTokens=fresh, cacheReadTokens=cached, outputTokens=output)
        books.update(totalTokens=fresh + cached + output)
        books.update(cost=(fresh * Decimal("0.27") + output * Decimal("1.1") + cached * Decimal("0.07")) / 10**6)
        usage = {
            "prompt_tokens": fresh + cached,
            "completion_tokens": output,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        await exchange.send(event({"content": "PLANTED-REPLY"}, "stop", usage) + b"data: [DONE]\n\n")
        exchange.end()


def test_ten_thousand_mixed_calls_and_a_crash_match_the_endpoints_tally(bridge, endpoint):
    tally = Tally()
    endpoint.respond = tally.respond
    models = ["a", "b", "c"]
    keys = {"apiKeyEnv": "KEY", "models": [{"id": model} for model in models]}
    bridge.configure({"p": route(f"{endpoint.url}/PLANTED-URL", **keys)}, tariffs={"p": dict.fromkeys(models, PRICES)})
    bridge.set_keys(KEY="PLANTED-KEY").start()

    def call(number):
        rng = random.Random(number)
        model = rng.choice(models)
        [script] = rng.choices(["tokens=1", "fault=429", "fault=500", "cancel"], [85, 5, 5, 5])
        if script == "cancel":
            with ExitStack() as stack:
                hang(bridge, stack, model=model)
        elif number % 4:
            with suppress(CallFailed):
                bridge.client.complete(f"PLANTED-PROMPT {script}", model=f"p/{model}")
        else:
            bridge.host.generate(f"PLANTED-PROMPT {script}", model=model)

    def run(numbers):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(call, numbers))
        eventually(lambda: outcomes(bridge)[0] == numbers.stop)  # the last hang-ups take a moment to be seen

    run(range(4980))
    with ExitStack() as stack:
        tally.hangs_are = "failed"
        for _ in range(20):
            hang(bridge, stack, model="a")
        tally.hangs_are = "cancelled"
        bridge.kill()
    bridge.start()
    run(range(5000, 10_000))

    found = report(bridge)
    fields = tally.models["a"].keys()
    assert {row["model"]: {field: Decimal(row[field]) for field in fields} for row in found["rows"]} == tally.models
    assert found["total"]["failures"].keys() == {"RATE_LIMIT", "SERVER", "INTERRUPTED"}
    assert found["total"]["failures"]["INTERRUPTED"] == 20
    stored = b"".join(path.read_bytes() for path in bridge.state.glob("usage*"))
    assert b"RATE_LIMIT" in stored
    assert b"PLANTED" not in stored
    assert b"127.0.0.1" not in stored


def test_a_finish_that_a_caller_saw_outlives_a_crash_under_load(served, endpoint):
    seen = []

    def keep_calling():
        with suppress(BridgeError):
            while True:
                seen.append(served.client.complete("tokens=1", model="p/m"))

    with ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(keep_calling) for _ in range(8)]
        try:
            eventually(lambda: len(seen) > 200)
        finally:
            served.kill()
    calls, succeeded, failed, _ = outcomes(served)
    assert not any(caller.exception() for caller in callers)
    assert len(seen) <= succeeded <= len(endpoint.requests) <= calls == succeeded + failed <= len(seen) + 8


def test_only_calls_that_reach_a_provider_are_recorded(served):
    served.host.catalog()
    with pytest.raises(Refused):
        served.client.complete("hello", model="p/absent")
    served.host.generate("hello", purpose="session-title")
    served.host.generate("tool=lookup")
    rows = report(served, "--by", "purpose")["rows"]
    assert {row["purpose"]: row["calls"] for row in rows} == {"session-title": 1, None: 1}


def test_turning_usage_off_stores_nothing(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url)}, usage={"enabled": False}).start().host.generate("hello")
    assert ledger(bridge).state == "off"
    assert not list(bridge.state.glob("usage*"))


def test_two_daemons_share_the_ledger_and_a_crash_fails_only_its_own_calls(served, endpoint):
    with Bridge() as other, ExitStack() as stack:
        other.env["XDG_STATE_HOME"] = str(served.state.parent)
        other.configure({"p": route(endpoint.url)}).start()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda bridge: bridge.host.generate("hello"), [served, other] * 300))
        eventually(lambda: ledger(served).state == ledger(other).state == "ready")
        for bridge in (served, other, other):
            hang(bridge, stack)
        assert outcomes(served) == (600, 600, 0, 0)
        other.kill()
        assert outcomes(served) == (602, 600, 2, 0)
        other.start()
        assert outcomes(served) == (602, 600, 2, 0)
        stack.close()
        eventually(lambda: outcomes(served) == (603, 600, 2, 1))


def check_calls_go_on(bridge, cause):
    for _ in range(3):
        assert bridge.host.generate("hello")["finish"] == "stop"
    assert bridge.client.health().ready
    assert ledger(bridge).state == "degraded"
    assert cause in ledger(bridge).detail
    assert "Rows waiting: 3. Rows lost: 0." in ledger(bridge).detail


def check_rows_arrive(bridge):
    eventually(lambda: ledger(bridge).state == "ready")
    assert outcomes(bridge) == (3, 3, 0, 0)


def test_rows_that_still_wait_at_shutdown_are_counted_in_the_log(served):
    sql(served.state / database.FILE_NAME, "PRAGMA user_version = 99")
    check_calls_go_on(served, "Upgrade")
    assert served.stop() == 0
    assert served.log.count("rows will wait") == 1
    assert "rows lost in this run: 3" in served.log


def test_calls_go_on_while_the_ledger_is_locked(served):
    with closing(sqlite3.connect(served.state / database.FILE_NAME, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        check_calls_go_on(served, "locked")
    check_rows_arrive(served)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_calls_go_on_while_no_file_can_grow(served):
    before = resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (4000, before[1]))
    check_calls_go_on(served, "disk")
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, before)
    check_rows_arrive(served)


@pytest.mark.parametrize("cause", ["damaged", "Upgrade"])
def test_calls_go_on_beside_a_damaged_or_newer_ledger_until_it_is_moved_away(served, cause):
    served.stop()
    path = served.state / database.FILE_NAME
    if cause == "damaged":
        path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)  # the page that holds the calls
    else:
        sql(path, "PRAGMA user_version = 99")
    before = path.read_bytes()
    check_calls_go_on(served.start(), cause)
    assert path.rename(served.home / "kept").read_bytes() == before
    check_rows_arrive(served)
