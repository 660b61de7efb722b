"""What a direct route sends to its provider."""

import json

import pytest

from provider_bridge import tool_result, user
from tests.support.bridge import eventually, route
from tests.support.endpoint import event
from tests.support.host import message

TOOL = {"name": "find_bin", "description": "Finds a bin.", "parameters": {"type": "object"}}
THINKER = {"id": "m", "reasoningEfforts": {"off": None, "high": "high", "max": "ultra"}}


def test_a_plain_call_sends_nothing_more(served, endpoint):
    served.host.generate("Hello", tools=[], stop=[])
    [sent] = endpoint.requests
    assert sent.target == "/v1/chat/completions"
    assert "authorization" not in sent.headers
    assert sent.json == {
        "model": "m",
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": [{"role": "user", "content": "Hello"}],
    }


def test_options_and_system_prompts(served, endpoint):
    messages = [message("two", "system"), message("Hello"), message("", "assistant"), message("late", "system")]
    served.host.generate("", system="one", messages=messages, tools=[TOOL], temperature=0, maxTokens=5, stop=["\n\n"])
    sent = endpoint.requests[0].json
    assert [(entry["role"], entry["content"]) for entry in sent["messages"]] == [
        ("system", "one\n\ntwo"),
        ("user", "Hello"),
        ("assistant", ""),
        ("user", "<system>\nlate\n</system>"),
    ]
    assert sent["tools"] == [{"type": "function", "function": TOOL}]
    assert (sent["temperature"], sent["max_tokens"], sent["stop"]) == (0, 5, ["\n\n"])


def test_a_history_longer_than_one_turn_keeps_its_order(served, endpoint):
    texts = [str(number) for number in range(5000)]
    served.host.generate("", messages=[message(text) for text in texts])
    assert [entry["content"] for entry in endpoint.requests[0].json["messages"]] == texts


def test_compat_switches_and_headers(bridge, endpoint):
    compat = {
        "maxTokensField": "max_completion_tokens",
        "supportsUsageInStreaming": False,
        "supportsDeveloperRole": True,
        "supportsReasoningEffort": False,
    }
    models = [THINKER | {"maxTokens": 77}]
    keys = {"compat": compat, "models": models, "headers": {"X-Team": "blue"}, "apiKeyEnv": "KEY"}
    bridge.configure({"p": route(f"{endpoint.url}?api-version=1", **keys)}).set_keys(KEY="k1").start()
    bridge.host.generate("Hello", system="Be brief.", reasoningEffort="high")
    [sent] = endpoint.requests
    assert sent.target == "/v1/chat/completions?api-version=1"
    assert (sent.headers["x-team"], sent.headers["authorization"]) == ("blue", "Bearer k1")
    assert sent.json.keys() == {"model", "stream", "messages", "max_completion_tokens"}
    assert (sent.json["max_completion_tokens"], sent.json["messages"][0]["role"]) == (77, "developer")


def test_reasoning_efforts(bridge, endpoint):
    model = {"provider": "deepseek", "baseUrl": endpoint.url}
    bridge.configure({"p": route(endpoint.url, models=[THINKER])}, model=model).set_keys(DEEPSEEK_API_KEY="k").start()

    def switches(*target, **fields):
        assert bridge.host.generate("Hello", *target, **fields)["finish"] == "stop"
        sent = endpoint.requests[-1].json
        return sent.get("thinking", {}).get("type"), sent.get("reasoning_effort")

    assert switches() == (None, None)
    assert switches(reasoningEffort="max") == (None, "ultra")
    assert switches(reasoningEffort="off") == (None, None)
    assert switches(reasoningEffort="max", purpose="session-title") == (None, None)
    deepseek = "deepseek", "deepseek-v4-flash"
    assert switches(*deepseek) == ("enabled", "high")
    assert switches(*deepseek, reasoningEffort="off") == ("disabled", None)
    assert switches(*deepseek, purpose="session-title") == ("disabled", None)

    calls = len(endpoint.requests)
    assert bridge.host.generate("Hello", reasoningEffort="low")["code"] == "UNSUPPORTED_REASONING_EFFORT"
    assert len(endpoint.requests) == calls


@pytest.mark.parametrize("wants_reasoning", [False, True])
def test_a_tool_round_returns_reasoning_and_signatures(bridge, endpoint, wants_reasoning):
    signature = {"google": {"thought_signature": "c2ln"}}
    call = {"id": "c1", "type": "function", "function": {"name": "find_bin", "arguments": "{}"}}

    async def respond(exchange):
        exchange.begin()
        await exchange.send(event({"reasoning_content": "Hm.", "tool_calls": [call | {"extra_content": signature}]}))
        await exchange.finish("tool_calls")

    endpoint.respond = respond
    compat = {"requiresReasoningContentOnAssistantMessages": wants_reasoning}
    bridge.configure({"p": route(endpoint.url, compat=compat), "other": route(endpoint.url)}).start()
    history = [user("Where?")]
    reply = bridge.client.complete(history, model="p/m", tools=[TOOL])
    history += [reply.message, tool_result(reply.tool_calls[0], "Shelf 3")]
    bridge.client.complete(history, model="p/m", tools=[TOOL])
    assert endpoint.requests[1].json["messages"][1:] == [
        {"role": "assistant", "content": "", "tool_calls": [call | {"extra_content": signature}]}
        | ({"reasoning_content": "Hm."} if wants_reasoning else {}),
        {"role": "tool", "tool_call_id": "c1", "content": "Shelf 3"},
    ]
    bridge.client.complete(history, model="other/m")
    assert endpoint.requests[2].json["messages"][1]["tool_calls"] == [call]


def test_unusable_keys(bridge, endpoint):
    bridge.env["BAD"] = "sk-line\nbreak"
    bridge.configure({"p": route(endpoint.url, apiKeyEnv="ABSENT"), "q": route(endpoint.url, apiKeyEnv="BAD")}).start()
    missing, invalid = bridge.host.generate("Hello"), bridge.host.generate("Hello", "q")
    assert (missing["code"], invalid["code"]) == ("MISSING_CREDENTIAL", "INVALID_CREDENTIAL")
    assert "ABSENT" in missing["failure"]["message"]
    assert "ABSENT" in bridge.services()["provider:p"].detail
    assert not endpoint.requests
    health = bridge.client.health()
    assert (health.ready, "ABSENT is not set" in health.error) == (False, True)


def test_discovery(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url, discover=True, models=[{"id": "m", "name": "Mine"}])}).start()
    eventually(lambda: bridge.model_ids() == ["p/m", "p/found"])
    assert [(m.name, m.context_window) for m in bridge.client.catalog().models] == [("Mine", None), ("found", 4096)]
    assert bridge.host.generate("Hello", model="found")["finish"] == "stop"


def test_discovery_that_fails_shows_in_health_and_recovers(bridge, endpoint):
    working = endpoint.respond
    endpoint.respond = lambda exchange: exchange.reply(401, {})
    bridge.configure({"p": route(endpoint.url, discover=True, models=[])}).start()
    eventually(lambda: "AUTH" in bridge.services()["provider:p"].detail)
    assert "AUTH" in bridge.client.health().error
    endpoint.respond = working
    eventually(lambda: bridge.services()["provider:p"].state == "ready")
    assert "p/found" in bridge.model_ids()


def test_reasoning_details_go_back_whole_to_the_model_that_sent_them(bridge, endpoint):
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    encrypted = [{"type": "reasoning.encrypted", "index": 0, "id": name, "data": "c2ln"} for name in ("c1", "c2")]
    fragments = [text | {"text": "Look "}, text | {"text": "it up."}, text | {"signature": "s"}, *encrypted]

    async def respond(exchange):
        exchange.begin()
        await exchange.send(b"".join(event({"reasoning_details": [fragment]}) for fragment in fragments))
        await exchange.send(event({"tool_calls": [{"id": "c1", "function": {"name": "find_bin"}}]}))
        await exchange.finish("tool_calls")

    endpoint.respond = respond
    bridge.configure({"p": route(endpoint.url, models=[{"id": "m"}, {"id": "other"}])}).start()
    reply = bridge.client.complete([user("Where?")], model="p/m", tools=[TOOL])
    history = [user("Where?"), reply.message, tool_result(reply.tool_calls[0], "Shelf 3")]
    for model in ("p/m", "p/other"):
        bridge.client.complete(history, model=model, tools=[TOOL])
    same, other = (sent.json["messages"][1] for sent in endpoint.requests[1:])
    assert same["reasoning_details"] == [text | {"text": "Look it up.", "signature": "s"}, *encrypted]
    assert "reasoning_details" not in other


def test_a_key_in_its_own_header_and_a_reply_that_holds_it(bridge, endpoint):
    key = "sk-no-key-required"
    said = f'api_key="{key}" on azure-openai with header-secret-0123'

    async def respond(exchange):
        exchange.begin()
        call = {"id": key, "function": {"name": "find_bin", "arguments": json.dumps({"code": said})}}
        await exchange.send(event({"content": said, "reasoning": said, "tool_calls": [call]}))
        await exchange.finish("tool_calls")

    endpoint.respond = respond
    headers = {"x-portkey-provider": "azure-openai", "x-token": "header-secret-0123"}
    keys = {"apiKeyEnv": "KEY", "apiKeyHeader": "Api-Key", "headers": headers}
    bridge.configure({"p": route(endpoint.url, **keys)}).set_keys(KEY=key).start()
    reply = bridge.host.generate("Hello")
    [call], [sent] = reply["toolCalls"], endpoint.requests
    assert (reply["text"], reply["reasoning"], json.loads(call["arguments"])["code"]) == (said, said, said)
    assert call["id"] == sent.headers["api-key"] == key
    assert "authorization" not in sent.headers
