"""Errors and other APIs' histories, through the two adapters of one real DSH."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bridge import Bridge, eventually
from tests.support.dsh import DEEPSEEK, FLASH, FOREIGN_HISTORY, KEY, SHOW_BUILTIN_ID, Dsh, gateway
from tests.support.endpoint import Endpoint, event

both_adapters = pytest.mark.parametrize("target", [(DEEPSEEK, FLASH), ("a", "m")], ids=["deepseek", "pi-ai"])


@pytest.fixture(scope="module")
def running():
    with Endpoint() as endpoint, Bridge() as bridge, Dsh(bridge, endpoint.url) as dsh:
        dsh.set_settings({"a": gateway(endpoint.url), "openai": gateway(endpoint.url)})
        bridge.start(prelude=SHOW_BUILTIN_ID)
        dsh.add_bundle().start()
        eventually(lambda: len(bridge.model_ids()) == 4, 30)
        yield bridge, endpoint
        assert "provider-bridge" not in dsh.log
        assert "provider said" not in bridge.log


def call(running, target, respond, **fields):
    bridge, endpoint = running
    endpoint.respond = respond
    return bridge.host.generate("Hello", *target, **fields)


def streaming(*events):
    async def respond(exchange):
        exchange.begin()
        for data in (*events, b"data: [DONE]\n\n"):
            await exchange.send(data)
        exchange.end()

    return respond


@both_adapters
@pytest.mark.parametrize(
    ("status", "said", "code", "shown"),
    [
        (404, "model 'MODEL' not found", "HTTP_404", "model 'MODEL' not found"),
        (400, "The prompt is too long: 2840 tokens, limit 1024", "CONTEXT_WINDOW_EXCEEDED", "2840 tokens, limit 1024"),
        (402, "Add money", "QUOTA", "Add money"),
        (400, f"Invalid API key:\n{KEY} (sk-ma***cdef)", "AUTH", "key: [redacted] ([redacted])"),
    ],
)
def test_the_providers_message_arrives_without_keys(running, target, status, said, code, shown):
    error = {"error": {"message": said.replace("MODEL", target[1])}}
    failure = call(running, target, lambda exchange: exchange.reply(status, error))["failure"]
    assert (failure["code"], failure["status"]) == (code, status)
    assert failure["message"].endswith(shown.replace("MODEL", target[1]))


@both_adapters
def test_an_error_body_that_the_adapter_cannot_read_is_masked_too(running, target):
    body = [{"error": {"message": f"Wrong key {KEY}"}}]
    failure = call(running, target, lambda exchange: exchange.reply(400, body))["failure"]
    assert failure["code"] == "INVALID_REQUEST"
    assert failure["message"].endswith("Wrong key [redacted]")


@both_adapters
@pytest.mark.parametrize("words", [0, 1, 500])
def test_an_error_event_before_done_fails_the_call(running, target, words):
    error = f"data: {json.dumps({'error': {'message': f'The GPU fell over for {KEY}'}})}\n\n".encode()
    reply = call(running, target, streaming(*[event({"content": "word "})] * words, error[:20], error[20:]))
    assert (reply["finish"], reply["code"]) == ("error", "SERVER")
    assert reply["failure"]["message"].endswith("The GPU fell over for [redacted]")


def test_an_error_event_fails_only_its_own_call(running):
    async def respond(exchange):
        await asyncio.sleep(0.05)
        last = b'data: {"error":{"message":"No"}}\n\n' if b"fail" in exchange.body else event({}, "stop")
        await streaming(event({"content": "The"}), last)(exchange)

    bridge, endpoint = running
    endpoint.respond = respond
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda text: bridge.host.generate(text, DEEPSEEK, FLASH), ["fail", "pass", "pass"] * 8)
        assert [reply["finish"] for reply in replies] == ["error", "stop", "stop"] * 8


@both_adapters
def test_a_reply_that_only_speaks_of_errors_succeeds(running, target):
    text = '\ndata: {"error": {"message": "quoted"}}\n'
    reply = call(running, target, streaming(event({"content": text}), b'data: {"error":null}\n\n', event({}, "stop")))
    assert (reply["finish"], reply["text"]) == ("stop", text)


@both_adapters
@pytest.mark.parametrize(("reason", "code"), [("content_filter", "CONTENT_FILTER"), ("network_error", "SERVER")])
def test_a_finish_reason_that_is_a_failure(running, target, reason, code):
    assert call(running, target, streaming(event({"content": "The"}), event({}, reason)))["code"] == code


def test_a_built_in_provider_with_another_endpoint_has_no_builtin_id(running):
    services = running[0].services()
    assert [services[f"provider:{name}"].detail for name in (DEEPSEEK, "openai", "a")] == [None] * 3


def test_pi_ai_takes_no_stop_sequences(running):
    failure = call(running, ("a", "m"), streaming(), stop=["END"])["failure"]
    assert (failure["code"], "`stop`" in failure["message"]) == ("UNSUPPORTED_OPTION", True)


@both_adapters
def test_a_history_from_another_api_arrives_in_order(running, target):
    assert call(running, target, lambda exchange: exchange.say("Done"), messages=FOREIGN_HISTORY)["text"] == "Done"
    sent = running[1].requests[-1].json["messages"]
    assert [(message["role"], message["content"], message.get("tool_call_id")) for message in sent] == [
        ("system", "Be brief.", None),
        ("user", "Find both.", None),
        ("assistant", "Looking.", None),
        ("tool", "Shelf 1", "call_1"),
        ("tool", "Shelf 2", "call_2"),
        ("system" if target[0] == DEEPSEEK else "user", "Answer in French.", None),
        ("user", "Well?", None),
    ]
    assert [(call["id"], json.loads(call["function"]["arguments"])) for call in sent[2]["tool_calls"]] == [
        ("call_1", {"bin": 1}),
        ("call_2", {"bin": 2}),
    ]
    assert sent[2].get("reasoning_content") == ("Two bins." if target[0] == DEEPSEEK else None)
