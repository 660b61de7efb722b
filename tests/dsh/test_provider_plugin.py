"""The provider plugin inside a real DSH, with only the model endpoint scripted."""

import asyncio
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.bridge import eventually, route
from tests.support.dsh import DEEPSEEK, FLASH, KEY, ODD_PROVIDERS, STREAM_WRAPPER, Dsh, gateway
from tests.support.endpoint import event
from tests.support.host import message, read_reply, request

HANG = "tokens=1 then=hang"


def begin(bridge, endpoint, *target, text=HANG):
    """Start a call that stays open, and wait until the provider has it."""
    count = len(endpoint.requests)
    response = bridge.host.begin(text, *target)
    eventually(lambda: len(endpoint.requests) > count)
    return response, endpoint.requests[count]


def test_catalog_calls_and_errors(bridge, attached, endpoint):
    flash = next(model for model in bridge.host.catalog()["models"] if model["model"] == FLASH)
    assert (flash["contextWindow"], flash["reasoning"]["defaultEffort"]) == (1_000_000, "high")

    bridge.host.generate("", "a", messages=[message("Be brief.", "system"), message("cut \ud83d")])
    assert endpoint.requests[-1].json["messages"][0] == {"role": "system", "content": "Be brief."}
    assert endpoint.requests[-1].headers["authorization"] == f"Bearer {KEY}"

    limited = bridge.host.generate("case=rate-limit-with-retry-after", DEEPSEEK, FLASH)["failure"]
    assert (limited["code"], limited["status"], limited["providerRetryAfterMs"]) == ("RATE_LIMIT", 429, 2000)
    for target in ((DEEPSEEK, FLASH), ("a", "m")):
        reply = bridge.host.generate("fault=401", *target)  # the endpoint quotes the key
        assert reply["code"] == "AUTH"
        assert KEY not in json.dumps(reply) + bridge.log

    assert bridge.host.generate("case=no-done-after-finish-reason", "a")["usage"]["outputTokens"] == 2
    assert bridge.host.generate("case=reasoning-field-spelling", "a")["usage"] is None  # pi-ai says zeros
    for case in ("tool-calls-without-id", "tool-call-id-and-name-blanked-later"):
        assert bridge.host.generate(f"case={case}", DEEPSEEK, FLASH)["toolCalls"][0]["name"] == "find_bin"
    halves = bridge.host.generate("case=surrogate-pair-split-across-deltas", DEEPSEEK, FLASH)
    assert halves["toolCalls"][0]["arguments"] == '{"label":"box 📦"}'


def test_many_calls_at_once_and_cancellation(bridge, attached, endpoint):
    def call(number):
        return bridge.host.generate(f"tokens=20 pace=10 word=w{number}", DEEPSEEK, FLASH)["text"]

    with ThreadPoolExecutor(80) as pool:
        assert list(pool.map(call, range(80))) == [f" w{number}" * 20 for number in range(80)]
    for target in ((DEEPSEEK, FLASH), ("a", "m")):
        response, exchange = begin(bridge, endpoint, *target)
        response.close()
        assert exchange.closed.wait(5)


def test_live_edits(bridge, attached, endpoint):
    def instance():
        return bridge.host.catalog()["instanceId"]

    first = instance()
    (on_a, _), (on_b, b_exchange) = begin(bridge, endpoint, "a"), begin(bridge, endpoint, "b")
    longer = gateway(endpoint.url, models=[{"id": "m"}, {"id": "m2"}])
    providers = {"a": longer, "b": gateway(endpoint.url), "c": gateway(endpoint.url)}
    attached.set_settings(providers, **{"ui-theme": {"preference": "dark"}})
    eventually(lambda: {"a/m2", "c/m"} <= set(bridge.model_ids()))
    assert instance() == first

    attached.set_settings(providers | {"a": longer | {"baseURL": f"{endpoint.url}/moved"}})
    assert bridge.host.finish(on_a)["code"] == "NATIVE_PROVIDER_CHANGED"
    assert bridge.host.refusal(request("Hello", "b", instanceId=first))[0] == 409
    assert bridge.host.generate("Hello", "a", instanceId=(second := instance()))["finish"] == "stop"
    assert endpoint.requests[-1].target == "/v1/moved/chat/completions"
    assert not b_exchange.closed.is_set()

    attached.set_keys(DEEPSEEK_API_KEY=KEY, GATEWAY_KEY="sk-rotated")
    assert bridge.host.finish(on_b)["code"] == "NATIVE_PROVIDER_CHANGED"
    assert instance() != second
    bridge.host.generate("Hello", "b")
    assert endpoint.requests[-1].headers["authorization"] == "Bearer sk-rotated"


def test_killing_either_side_mid_stream(bridge, attached, endpoint):
    response, exchange = begin(bridge, endpoint, "a")
    bridge.kill()
    assert exchange.closed.wait(5)
    response.close()
    bridge.start()
    eventually(lambda: len(bridge.model_ids()) == 4)
    assert "provider-bridge" not in attached.log

    before = bridge.host.catalog()["instanceId"]
    response, _ = begin(bridge, endpoint, "a")
    attached.kill()
    assert bridge.host.finish(response)["code"] == "TRANSPORT"
    eventually(lambda: not bridge.model_ids())
    attached.start()
    eventually(lambda: len(bridge.model_ids()) == 4, 30)
    assert bridge.host.catalog()["instanceId"] != before
    assert bridge.host.generate("Hello", "a")["finish"] == "stop"


def test_a_call_during_dshs_boot_waits_for_its_keys(bridge, dsh):
    bridge.start()
    dsh.add_bundle()
    for _ in range(3):
        dsh.start()
        eventually(lambda: f"{DEEPSEEK}/{FLASH}" in bridge.model_ids(), 30)
        assert bridge.host.generate("Hello", DEEPSEEK, FLASH)["finish"] == "stop"
        dsh.kill()
        eventually(lambda: not bridge.model_ids())


def test_a_frozen_dsh_shows_in_health_and_holds_up_nothing_else(bridge, attached, endpoint):
    attached.process.send_signal(signal.SIGSTOP)
    on_spares = [bridge.host.begin("Hello", "a") for _ in range(2)]
    assert bridge.host.refusal(request("Hello", "a"))[:2] == (502, "DSH_UNAVAILABLE")
    assert len(bridge.model_ids()) == 4
    eventually(lambda: bridge.services()["dsh"].code == "DSH_UNRESPONSIVE")
    health = bridge.client.health()
    assert (health.ready, "kill -CONT" in health.error) == (False, True)

    attached.process.send_signal(signal.SIGCONT)
    assert [bridge.host.finish(response)["finish"] for response in on_spares] == ["stop", "stop"]
    eventually(lambda: bridge.client.health().ready)


def test_a_second_profile_is_refused_until_the_first_leaves(bridge, attached, endpoint):
    with Dsh(bridge, endpoint.url, "second") as second:
        second.add_bundle().start()
        eventually(lambda: "socket of its own" in second.log, 30)
        assert "socket of its own" in bridge.services()["dsh"].detail
        assert bridge.services()["dsh"].code == "DSH_ALREADY_ATTACHED"
        assert bridge.host.generate("Hello", "a")["finish"] == "stop"
        attached.kill()
        eventually(lambda: len(bridge.model_ids()) == 2)
        assert (second.log.count("socket of its own"), bridge.log.count("socket of its own")) == (1, 1)


def test_a_direct_route_keeps_its_id(bridge, dsh, endpoint):
    bridge.configure({"a": route(f"{endpoint.url}/direct")}).start()
    dsh.add_bundle().start()
    eventually(lambda: "b/m" in bridge.model_ids(), 30)
    bridge.host.generate("Hello", "a")
    assert endpoint.requests[0].target == "/v1/direct/chat/completions"
    assert "same id" in bridge.services()["provider:a"].detail


def test_the_plugin_waits_for_a_private_socket(bridge, dsh):
    bridge.start()
    os.chmod(f"{bridge.socket}.up", 0o666)
    dsh.add_bundle().start()
    eventually(lambda: "mode 0600" in dsh.log, 30)
    assert not bridge.model_ids()
    os.chmod(f"{bridge.socket}.up", 0o600)
    eventually(bridge.model_ids)


def test_dsh_holds_a_fixed_amount_for_a_daemon_that_does_not_read(bridge, dsh, endpoint):
    async def flood(exchange):
        exchange.begin()
        await exchange.send(event({"content": "Hello"}))
        await asyncio.to_thread(daemon_stopped.wait, 10)
        for _ in range(1500):
            await exchange.send(event({"content": "x" * 10_000}))
            await asyncio.sleep(0)
        await exchange.finish()

    bridge.start()
    dsh.add_bundle().start(*dsh.patch({"insert": [{"id": "wrapper", "name": STREAM_WRAPPER.as_uri()}]}))
    eventually(lambda: len(bridge.model_ids()) == 4, 30)
    endpoint.respond, daemon_stopped = flood, threading.Event()
    targets = ((DEEPSEEK, FLASH), ("a", "m"))
    paused = [begin(bridge, endpoint, *target) for target in targets]
    cut = [begin(bridge, endpoint, *target, text="wrap") for target in targets]  # an adapter cannot be paused
    bridge.process.send_signal(signal.SIGSTOP)
    daemon_stopped.set()
    assert all(exchange.closed.wait(30) for _, exchange in cut)
    assert all(exchange.bytes_sent < 14e6 for _, exchange in paused)  # what the kernel's buffers hold, at most
    bridge.process.send_signal(signal.SIGCONT)
    for response, _ in cut:
        body = response.read()
        assert (read_reply(body)["code"], 4 < len(body) / 2**20 < 10) == ("READER_STALLED", True)
    for response, _ in paused:
        assert len(read_reply(response.read())["text"]) == 5 + 1500 * 10_000


def test_providers_that_hang_or_throw_and_events_that_mean_nothing(bridge, dsh, endpoint):
    def instruct(**script):
        return bridge.host.generate(json.dumps(script), "scripted")

    def problem(provider):
        return bridge.services()[f"provider:{provider}"].detail or ""

    bridge.start()
    dsh.add_bundle().start(*dsh.patch({"insert": [{"id": "odd", "name": ODD_PROVIDERS.as_uri()}]}))
    eventually(lambda: {"a/m", "flaky/m"} <= set(bridge.model_ids()), 30)
    first = bridge.host.catalog()["instanceId"]
    running, exchange = begin(bridge, endpoint, "a")

    assert instruct(unsendable=True)["code"] == "NATIVE_PROVIDER_STREAM_FAILED"
    instruct(listing="throw")
    eventually(lambda: "fails" in problem("flaky"))
    instruct(listing="hang")
    eventually(lambda: "does not answer" in problem("flaky") and "does not answer" in problem("hanging"))
    instruct(emit="credentials/record-updated")
    assert bridge.host.generate("{}", "flaky", instanceId=first)["finish"] == "stop"
    assert not exchange.closed.is_set()

    instruct(emit="credentials/reference-updated")
    assert bridge.host.finish(running)["code"] == "NATIVE_PROVIDER_CHANGED"
