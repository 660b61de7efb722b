"""Budgets and prices for calls through the standard APIs."""

import json
from functools import partial

import anthropic
import genai_prices
import openai
import pytest

from tests.support.bridge import eventually, route
from tests.support.sdks import anthropic_client, http_client, openai_client
from tests.usage.books import pick
from tests.usage.test_spending_daemon import report

HELLO = [{"role": "user", "content": "hello"}]


def test_no_sdk_retries_a_spent_budget(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url)}, budgets=[{"per": "day", "calls": 0}]).start()
    gpt, claude = (client(bridge).with_options(max_retries=3) for client in (openai_client, anthropic_client))
    for call in (
        lambda: gpt.chat.completions.create(model="p/m", messages=HELLO),
        lambda: gpt.responses.create(model="p/m", input="hello", stream=True),
        lambda: claude.messages.create(model="p/m", messages=HELLO, max_tokens=9, stream=True),
    ):
        with pytest.raises((openai.APIStatusError, anthropic.APIStatusError), match="It resets at") as caught:
            call()
        response = caught.value.response
        assert (response.status_code, response.headers["x-should-retry"]) == (402, "false")
        assert response.request.headers["x-stainless-retry-count"] == "0"
    assert not endpoint.requests


def test_a_relayed_call_reserves_its_worst_case_and_is_estimated_by_its_text(bridge, endpoint):
    routes = {"p": route(endpoint.url, models=[{"id": "m", "contextWindow": 50_000}])}
    bridge.configure(routes, budgets=[{"per": "month", "tokens": 10**9}]).start()
    script = {"type": "text", "text": "tokens=100 then=hang"}
    image = {"type": "image_url", "image_url": {"url": "http://127.0.0.1/cat.png"}}
    used = 0

    def progress():
        return pick(report(bridge)["budgets"][0], "used", "reserved")

    for content, more, most_input, most_output in [
        ([script], {"max_tokens": 500, "n": 3}, None, 1500),
        ([script, image], {"max_tokens": -1}, 50_000, 128_000),
    ]:
        body = json.dumps({"model": "p/m", "stream": True, "messages": [{"role": "user", "content": content}], **more})
        headers = {"content-type": "application/json"}
        with http_client(bridge).stream("POST", "/v1/chat/completions", content=body, headers=headers) as response:
            lines = response.iter_lines()
            assert sum("word" in next(lines) for _ in range(200)) >= 99
            assert progress() == (used, (most_input or len(body)) + most_output)
        before, used = used, eventually(lambda: (now := progress())[1] == 0 and now[0])
        assert 100 <= used - before - len(body) / 4 <= 300  # for 100 tokens


def test_one_hour_cache_writes_have_their_own_list_price(bridge, endpoint):
    model = "claude-sonnet-4-5"
    usage = {"input_tokens": 10, "output_tokens": 7, "cache_creation_input_tokens": 3000}
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000}
    endpoint.respond = lambda exchange: exchange.reply(200, {"type": "message", "content": [], "usage": usage})
    bridge.configure({"p": route(endpoint.url, api="anthropic-messages", models=[{"id": model}])})
    bridge.start(
        prelude="from provider_bridge.sources.direct import provider\nprovider.vendor_of = lambda _: 'anthropic'"
    )
    anthropic_client(bridge).messages.create(model=f"p/{model}", messages=HELLO, max_tokens=9)
    bridge.stop()
    counts = genai_prices.Usage(input_tokens=3010, output_tokens=7, cache_write_tokens=3000, cache_write_1h_tokens=2000)
    expected = genai_prices.calc_price(counts, model, provider_id="anthropic").total_price
    cost, listed = pick(report(bridge)["total"], "cost", "listPricedCalls")
    assert (float(cost), listed) == (float(expected), 1)


def test_a_call_in_another_service_tier_gets_no_list_price(bridge, endpoint):
    routes = {"p": route(endpoint.url, models=[{"id": "gpt-4o"}])}
    bridge.configure(routes, budgets=[{"app": "capped", "per": "day", "cost": 5}])
    bridge.start(prelude="from provider_bridge.sources.direct import provider\nprovider.vendor_of = lambda _: 'openai'")
    endpoint.respond = lambda exchange: exchange.say("hello")
    create = partial(openai_client(bridge).chat.completions.create, model="p/gpt-4o", messages=HELLO)
    with pytest.raises(openai.APIStatusError, match="`service_tier` or `speed`, p/gpt-4o has no price"):
        create(service_tier="priority", extra_headers={"x-bridge-app": "capped"})
    create(service_tier="auto", extra_headers={"x-bridge-app": "capped"})
    create(service_tier="flex")
    create(extra_body={"speed": "fast"})
    assert pick(report(bridge)["total"], "listPricedCalls", "unpricedCalls") == (1, 2)
