"""Apps, prices and budgets behind a real daemon."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner

from provider_bridge import BlockingClient, Refused
from provider_bridge.cli import main
from provider_bridge.usage import rates
from tests.support.bridge import Bridge, eventually, route
from tests.support.endpoint import event
from tests.usage.books import pick

A_DOLLAR_A_TOKEN = {"currency": "USD", "tariffs": {"p": {"*": {"input": 10**6, "output": 10**6}}}}
# A daemon's prelude. Its routes stay on loopback, and are priced as OpenAI's.
AS_OPENAI = """
from provider_bridge.sources.direct import provider
provider.vendor_of = lambda _: "openai"
"""


def report(bridge, *arguments):
    return json.loads(bridge.run("usage", "--json", *arguments).stdout)


def test_each_call_has_its_app_and_no_argument_is_stored(served):
    script = served.home / "PLANTED-FOLDER/summarise.py"
    script.parent.mkdir()
    script.write_text("import provider_bridge\nprovider_bridge.BlockingClient().complete('hello', model='p/m')")
    subprocess.run([sys.executable, script, "PLANTED-ARGUMENT"], env=served.env, check=True)
    BlockingClient(served.socket, app="mine").complete("hello", model="p/m")
    message = {"role": "user", "content": [{"type": "text", "text": "PLANTED"}], "id": "1", "source": {"kind": "user"}}
    body = json.dumps({"provider": "p", "model": "m", "messages": [message]})
    curl = ["curl", "-sf", "--unix-socket", served.socket, "--json", body, "http://localhost/generate"]
    for more in ([], ["-H", "x-bridge-app: 模型 " + "x" * 99]):
        subprocess.run([*curl, *more], check=True, capture_output=True)
    host = script.with_name("main.py")  # as the host does, it names no user agent
    host.write_text(
        "import http.client, socket, sys\n"
        "c = http.client.HTTPConnection('localhost'); c.sock = socket.socket(socket.AF_UNIX)\n"
        "c.sock.connect(sys.argv[1])\n"
        "c.request('POST', '/generate', sys.argv[2], {'content-type': 'application/json'})\n"
        "c.getresponse().read()"
    )
    subprocess.run([sys.executable, host, served.socket, body], check=True)
    apps = [call["app"] for call in report(served, "--last", "9")["calls"]]
    assert apps == ["summarise", "mine", "curl", "模型 " + "x" * 61, "libre-webui"]
    assert b"PLANTED" not in b"".join(path.read_bytes() for path in served.state.glob("usage*"))


def test_a_reported_cost_or_a_list_price_needs_no_settings(bridge, endpoint):
    extras = [
        {},
        {"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}},
        {"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}},
        {"cost": 0.05, "is_byok": True},
        {"cost": {"total_cost": 1}},
    ]

    async def respond(exchange):
        usage = {"prompt_tokens": 10**6, "completion_tokens": 1, **extras.pop(0)}
        exchange.begin()
        await exchange.send(event({"content": "hi"}, "stop", usage) + b"data: [DONE]\n\n")
        exchange.end()

    endpoint.respond = respond
    bridge.configure({"p": route(endpoint.url, models=[{"id": "gpt-4o-2024-08-06"}])}).start(prelude=AS_OPENAI)
    for _ in range(5):
        bridge.host.generate("hello", model="gpt-4o-2024-08-06")  # which fails on a key that the host does not know
    assert "pydantic" not in Path(f"/proc/{bridge.process.pid}/maps").read_text()
    assert bridge.stop() == 0  # even if the list has yet to be read
    found = [pick(call, "cost", "priceSource") for call in report(bridge, "--last", "9")["calls"]]
    listed = ("2.50001", "list")
    assert found == [listed, ("0.25", "provider"), ("1.05", "provider"), listed, listed]


def test_a_hundred_callers_on_two_daemons_overshoot_by_one_call_at_most(bridge, endpoint):
    async def respond(exchange):
        await asyncio.sleep(0.01)
        await exchange.say("hi")  # 10 tokens in all

    def call(number):
        try:
            (bridge, other)[number % 2].client.complete("hi", model="p/m", max_tokens=[20, 128_000][number % 7 == 0])
        except Refused as refusal:
            return refusal.status, refusal.code
        return "ok"

    endpoint.respond = respond
    with Bridge() as other:
        other.env["XDG_STATE_HOME"] = str(bridge.state.parent)
        for daemon in (bridge, other):
            daemon.configure({"p": route(endpoint.url)}, **A_DOLLAR_A_TOKEN, budgets=[{"per": "month", "cost": 595}])
            daemon.start()
        with ThreadPoolExecutor(100) as pool:
            results = list(pool.map(call, range(100)))
    assert (results.count("ok"), results.count((402, "BUDGET_EXCEEDED")), len(endpoint.requests)) == (60, 40, 60)
    assert pick(report(bridge)["total"], "calls", "cost") == (60, "600")


def test_a_budget_applies_live_lets_running_calls_finish_and_outlives_a_crash(served, endpoint):
    def is_refused():
        try:
            served.client.complete("hi", model="p/m")
        except Refused as refusal:
            return "is spent" in str(refusal)
        return False

    with served.client.stream("tokens=20 pace=20", model="p/m") as stream:
        text = stream.text()
        next(text)
        served.configure({"p": route(endpoint.url)}, budgets=[{"per": "month", "calls": 0}]).client.reload()
        assert is_refused()
        assert list(text)
    served.configure({"p": route(endpoint.url)}, budgets=[{"per": "month", "tokens": 5000}]).client.reload()
    with ExitStack() as stack:
        next(stack.enter_context(served.client.stream("tokens=1 then=hang", model="p/m", max_tokens=5000)).text())
        served.kill()
    served.start()
    assert is_refused()
    assert len(endpoint.requests) == 2


def test_a_caller_that_leaves_while_it_waits_costs_nothing(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url, maxConcurrentRequests=1)}, budgets=[{"per": "month", "calls": 9}])
    body = '{"provider":"p","model":"m","messages":[{"role":"user","content":[],"id":"1","source":{"kind":"user"}}]}'

    def progress():
        return pick(report(bridge)["budgets"][0], "used", "reserved")

    with bridge.start().client.stream("tokens=1 then=hang", model="p/m") as stream:
        next(stream.text())
        curl = ["curl", "-s", "--unix-socket", bridge.socket, "--json", body, "http://localhost/generate"]
        with subprocess.Popen(curl) as queued:
            try:
                eventually(lambda: progress() == (0, 2))
            finally:
                queued.kill()
    eventually(lambda: progress() == (1, 0))
    assert report(bridge)["total"]["calls"] == 1


@pytest.fixture
def priced(bridge, endpoint):
    tariffs = {"p": {"m": {"input": 0.5}, "typo": {"input": 1, "output": 1}}}
    budgets = [{"per": "day", "calls": 1}, {"per": "day", "calls": 8}, {"provider": "absent", "per": "day", "cost": 1}]
    routes = {"p": route(endpoint.url, models=[{"id": "m"}, {"id": "gpt-4o-2024-08-06"}])}
    return bridge.configure(routes, tariffs=tariffs, currency="EUR", budgets=budgets).start()


def test_doctor_shows_budgets_and_tariff_problems(priced):
    priced.client.complete("hi", model="p/m")
    lines = " ".join(priced.run("doctor").stdout.split())
    for expected in (
        "1 call a day for all calls: 1 used (spent)",
        "8 calls a day for all calls: 1 used (12%)",
        "It matches no model that the daemon serves",
        "The tariff for p/m lacks output",
        "The tariff for p/typo matches no model",
    ):
        assert expected in lines


def test_doctor_names_the_models_that_a_cost_budget_would_refuse(bridge, endpoint):
    routes = {"p": route(endpoint.url), "free": route(endpoint.url), "local": route(endpoint.url)}
    tariffs = {"p": {"m": {"input": 1, "output": 2}}, "free": {"*": {"input": 0, "output": 0}}}
    budgets = [{"per": "day", "cost": 5}, {"provider": "p", "per": "day", "cost": 5}, {"per": "day", "calls": 5}]
    bridge.configure(routes, tariffs=tariffs, currency="USD", budgets=budgets).start()
    findings = json.loads(bridge.run("doctor", "--json").stdout)["findings"]
    found = [finding for finding in findings if finding["check"] == "budget"]
    assert [finding["status"] for finding in found] == ["warning", "ok", "ok"]
    assert found[0]["message"].endswith("until they have a tariff: local/m.")


def test_models_shows_prices(priced, monkeypatch):
    def models(*more):
        arguments = ["models", "--config", str(priced.config_file), "--socket", priced.socket, *more]
        return CliRunner().invoke(main, arguments, env={"HOME": str(priced.home)}).stdout

    monkeypatch.setattr(rates, "vendor_of", lambda _: "openai")
    assert [line.split()[3] for line in models().splitlines()] == ["PRICE", "0.5/-", "~$2.5/10"]
    prices = [model["price"] for model in json.loads(models("--json"))["models"]]
    assert [pick(price, "input", "currency", "source") for price in prices] == [
        ("0.5", "EUR", "tariff"),
        ("2.5", "USD", "list"),
    ]
