"""What a caller asks for arrives, is named as dropped, or is refused. What it gets is whole, or is an error."""

import json

import pytest

from tests.support import providers
from tests.support.conversations import SCHEMA
from tests.support.endpoint import event
from tests.support.providers import APIS, calls_to

CLAUDE = "claude-sonnet-4-5"
ROUTES = {name: {"api": api} for name, api in APIS.items()}
ROUTES["messages"] |= {"models": [{"id": CLAUDE, "reasoningEfforts": {"off": None, "low": "low"}}]}
ROUTES["beta"] = {"api": APIS["messages"], "headers": {"Anthropic-Beta": "routes,both"}}

CHAT = "/v1/chat/completions"
HI = {"role": "user", "content": "Hi"}
TOOLS = [{"type": "function", "function": {"name": "find_bin"}}]


@pytest.fixture
def send(daemon, provider):
    provider.respond = providers.respond
    return daemon.host.send


def events_of(response):
    data = (line[6:] for line in response.read().splitlines() if line.startswith(b"data: "))
    return [json.loads(payload) for payload in data if payload != b"[DONE]"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_request_on_many_lines_is_repeated_in_whole_events(send, line_end):
    tools = [{"type": "function", "name": "find_bin", "parameters": SCHEMA}]
    body = {"model": "chat/m", "input": "Hi", "instructions": "a\nb", "tools": tools, "metadata": {"a": "b"}}
    text = json.dumps(body | {"stream": True}, indent=2).replace("\n", line_end)
    response = events_of(send("/v1/responses", text.encode()))[-1]["response"]
    assert (response["tools"][0]["parameters"], response["instructions"]) == (SCHEMA, "a\nb")


@pytest.mark.parametrize("is_streamed", [True, False])
@pytest.mark.parametrize(
    ("fields", "dropped"),
    [
        ({"temperature": 1, "top_k": 5}, None),
        ({"reasoning_effort": "none", "top_p": 0.5}, None),
        ({"temperature": 1.5}, "temperature"),
        ({"temperature": 0.5, "top_p": 0.5, "seed": 1}, "seed, top_p"),
        ({"reasoning_effort": "low", "temperature": 0, "top_k": 5}, "temperature, top_k"),
        ({"reasoning_effort": "low", "tools": TOOLS, "tool_choice": "required"}, "reasoning_effort"),
        ({"reasoning_effort": "low", "max_tokens": 100}, "reasoning_effort"),
    ],
)
def test_hints_that_claude_does_not_take_together_are_named(send, fields, dropped, is_streamed):
    response = send(CHAT, {"model": f"messages/{CLAUDE}", "messages": [HI], "stream": is_streamed} | fields)
    assert (response.status, response.getheader("x-bridge-dropped")) == (200, dropped)


def test_a_schema_beside_json_object_arrives(send, provider):
    wanted = {"type": "json_object", "schema": SCHEMA}  # as llama.cpp and Fireworks take it
    assert send(CHAT, {"model": "ollama/m", "messages": [HI], "response_format": wanted}).status == 200
    assert calls_to(provider)[-1].json["format"] == SCHEMA


def test_a_messages_own_cache_control_is_named_and_its_audio_refused(send):
    response = send(CHAT, {"model": "ollama/m", "messages": [HI | {"cache_control": {"type": "ephemeral"}}]})
    assert response.getheader("x-bridge-dropped") == "cache_control"
    response = send(CHAT, {"model": "ollama/m", "messages": [HI, {"role": "assistant", "audio": {"id": "a"}}, HI]})
    assert (response.status, json.load(response)["error"]["param"]) == (400, "messages[1].audio")


def test_the_callers_betas_join_the_routes(send, provider):
    body = {"model": "beta/m", "messages": [HI], "max_tokens": 9}
    assert send("/v1/messages", body, anthropic_beta="callers, both").status == 200
    assert calls_to(provider)[-1].headers["anthropic-beta"] == "callers,both,routes"


@pytest.mark.parametrize("finished", [1, 2])
def test_a_relayed_stream_that_ends_before_its_last_answer_is_an_error(send, provider, finished):
    async def respond(exchange):
        exchange.begin()
        for index in range(2):
            piece = event({"content": "Hi"}, "stop" if index < finished else None)
            await exchange.send(piece.replace(b'"index":0', b'"index":%d' % index))
        exchange.end()

    provider.respond = respond
    last = events_of(send(CHAT, {"model": "chat/m", "messages": [HI], "stream": True, "n": 2}))[-1]
    assert last.get("error", {}).get("code") == ("stream_closed" if finished < 2 else None)


@pytest.mark.parametrize(
    ("api", "path", "stream", "code"),
    [
        ("responses", "/v1/responses", rb'{"response":{"id":"\ud83d"}}', "stream_closed"),
        ("beta", CHAT, rb'{"type":"message_delta","delta":{"\ud83d":1}}', "malformed_response"),
    ],
)
def test_half_a_character_in_an_odd_place_ends_in_an_error(send, provider, api, path, stream, code):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(b"data: %s\n\n" % stream)
        exchange.end()

    provider.respond = respond
    assert f'"code":"{code}"' in send(path, {"model": f"{api}/m", "messages": [HI], "stream": True}).read().decode()


_LAST_WORDS = {
    "chat": b'"finish_reason":"tool_calls"',
    "responses": b"response.completed",
    "beta": b'"stop_reason": "tool_use"',
    "ollama": b'"done": true',
}


@pytest.mark.parametrize("api", _LAST_WORDS)
@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages"])
def test_a_stream_that_is_cut_anywhere_before_its_end_is_an_error(send, provider, path, api):
    async def respond(exchange):
        async def send_part(data):
            await send_all(b" " + data[: int(data.index(_LAST_WORDS[api]) * share)])

        if exchange in calls_to(provider):
            send_all, exchange.send = exchange.send, send_part
        await providers.respond(exchange)

    provider.respond = respond
    tools = [{"name": "find_bin"} if "messages" in path else TOOLS[0] | {"name": "find_bin"}]
    body = {"model": f"{api}/m", "messages": [HI], "input": "Hi", "tools": tools, "max_tokens": 99, "stream": True}
    for share in (number / 20 for number in range(21)):  # noqa: B007
        response = send(path, body)
        if response.status == 200:
            assert any(event.get("error") for event in events_of(response)[-2:])
        else:
            assert response.status == 502
