import json

import openai
import pytest

from tests.apis.conftest import KEY
from tests.support.endpoint import CASES, call_delta, event
from tests.support.sdks import CALLERS_KEY, http_client, openai_client

TRANSLATED = {"api": "openai-completions-translated"}
STRICT = {
    "maxTokensField": "max_completion_tokens",
    "supportsStore": False,
    "toolCallIdFormat": "mistral",
    "thinkingFormat": "deepseek",
    "requiresReasoningContentOnAssistantMessages": True,
}
ROUTES = {
    "relayed": {},
    "strict": {"compat": STRICT, "extraBody": {"metadata": {"team": "a"}}, "models": [{"id": "m", "maxTokens": 77}]},
    "translated": TRANSLATED,
    "other": TRANSLATED | {"models": [{"id": "m", "maxTokens": 77, "reasoningEfforts": {"low": "l", "max": "x"}}]},
    "text": TRANSLATED | {"models": [{"id": "m", "input": ["text"]}]},
}
BOTH = pytest.mark.parametrize("model", ["relayed/m", "translated/m"])
TOOLS = [{"type": "function", "function": {"name": "find_bin", "parameters": {"type": "object"}}}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def user(content):
    return [{"role": "user", "content": content}]


def complete(daemon, is_streamed, **fields):
    chat = openai_client(daemon).chat.completions
    if not is_streamed:
        return chat.create(**fields)
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in chat.create(stream=True, stream_options={"include_usage": True}, **fields):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def post(daemon, model, text="Hello", **fields):
    body = {"model": model, "messages": user(text)} | fields
    return http_client(daemon).post("/v1/chat/completions", json=body, headers={"authorization": CALLERS_KEY})


@BOTH
@pytest.mark.parametrize("is_streamed", [True, False])
def test_a_tool_round(daemon, provider, model, is_streamed):
    messages = user("tool=find_bin")
    [choice] = complete(daemon, is_streamed, model=model, messages=messages, tools=TOOLS).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "find_bin")
    assert json.loads(call.function.arguments) == {"bin": 7}
    messages += [choice.message.model_dump(), {"role": "tool", "tool_call_id": call.id, "content": "bolts"}]
    answer = complete(daemon, is_streamed, model=model, messages=messages, tools=TOOLS)
    assert (answer.choices[0].message.content, answer.usage.prompt_tokens) == ("The tool said: bolts", 9)
    assert provider.requests[1].json["messages"][1]["tool_calls"][0]["id"] == call.id
    assert provider.requests[1].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("is_streamed", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_every_stream_case_translated(daemon, name, is_streamed):
    expect = CASES[name]["expect"]
    if expect["finish"] == "error":
        with pytest.raises(openai.APIError) as caught:
            complete(daemon, is_streamed, model="translated/m", messages=user(f"case={name}"), tools=TOOLS)
        if isinstance(caught.value, openai.APIStatusError):
            headers = caught.value.response.headers
            assert "code" not in expect or headers["x-bridge-code"] == expect["code"]
            assert int(headers.get("retry-after-ms", 0)) == (expect.get("retryAfterMs") or 0)
        return
    reply = complete(daemon, is_streamed, model="translated/m", messages=user(f"case={name}"), tools=TOOLS)
    [choice] = reply.choices
    assert (
        choice.finish_reason == {"stop": "stop", "tool-calls": "tool_calls", "max-tokens": "length"}[expect["finish"]]
    )
    assert (choice.message.content or "") == expect["text"]
    assert getattr(choice.message, "reasoning_content", "") == expect["reasoning"]
    calls = (choice.message.tool_calls or []) if expect["finish"] == "tool-calls" else []
    assert [(call.function.name, json.loads(call.function.arguments)) for call in calls] == [
        (call["name"], call["arguments"]) for call in expect["toolCalls"]
    ]
    if usage := expect["usage"]:
        prompt = usage["inputTokens"] + usage.get("cacheReadTokens", 0) + usage.get("cacheWriteTokens", 0)
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (prompt, usage["outputTokens"])


def test_a_relay_changes_only_the_model_and_the_key_and_still_records_usage(daemon, provider):
    events = event({"content": "a", "novel": 1}) + b": ping\n\n" + event({}, "content_filter")

    async def respond(exchange):
        exchange.begin(headers={"x-request-id": "r1", "set-cookie": "no"})
        await exchange.send(events + b'data: {"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":4321}}\n\n')
        await exchange.send(b"data: [DONE]\n\n")
        exchange.end()

    provider.respond = respond
    fields = {"stream": True, "n": 2, "novel": {"a": [1.50, None]}, "user": None}
    parts = [{"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}]
    response = post(daemon, "relayed/m", parts, **fields)
    assert response.content == events + b"data: [DONE]\n\n"
    assert (response.headers["x-request-id"], "set-cookie" in response.headers) == ("r1", False)
    [sent] = provider.requests
    assert sent.json == {"model": "m", "messages": user(parts), "stream_options": {"include_usage": True}} | fields
    assert CALLERS_KEY not in repr(sent.headers) + daemon.log
    assert "4321 tokens out" in daemon.log
    assert b"4321" in post(daemon, "relayed/m", stream=True, stream_options={"include_usage": True}).content


def test_a_relay_applies_the_routes_settings(daemon, provider):
    call = {"id": "toolu_0123456789", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    details = [{"type": "reasoning.encrypted", "data": "provider-bridge.1.e30="}]
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "assistant", "tool_calls": [call], "reasoning_details": details},
        {"role": "tool", "tool_call_id": call["id"], "content": "x"},
    ]
    post(daemon, "strict/m", messages=messages, store=False, reasoning_effort="none", metadata={"run": "b"})
    sent = provider.requests[0].json
    system, assistant, result = sent.pop("messages")
    assert sent == {
        "model": "m",
        "max_completion_tokens": 77,
        "thinking": {"type": "disabled"},
        "metadata": {"team": "a", "run": "b"},
    }
    assert (system["role"], assistant["reasoning_content"], "reasoning_details" in assistant) == ("system", "", False)
    assert len(result["tool_call_id"]) == 9
    assert assistant["tool_calls"] == [call | {"id": result["tool_call_id"]}]


def test_replay_state_goes_back_only_to_the_route_that_made_it(daemon, provider):
    async def respond(exchange):
        delta = call_delta("{}", "find_bin", "c1")
        delta["tool_calls"][0]["extra_content"] = {"signature": "s1"}
        exchange.begin()
        await exchange.send(event(delta))
        await exchange.finish("tool_calls")

    provider.respond = respond
    message = complete(daemon, True, model="translated/m", messages=user("x"), tools=TOOLS).choices[0].message
    history = [*user("x"), message.model_dump(), {"role": "tool", "tool_call_id": "c1", "content": "y"}]
    for model in ("translated/m", "other/m", "relayed/m"):
        post(daemon, model, messages=history, stream=True)
    assert [b"s1" in sent.body for sent in provider.requests[1:]] == [True, False, False]
    assert not any(b"provider-bridge" in sent.body for sent in provider.requests)


def test_hints_are_dropped_and_named(daemon, provider):
    parts = [{"type": "text", "text": "x", "cache_control": {}}]
    fields = {"metadata": {}, "a\r\nb: c": 1, "user": None, "max_tokens": 128_000, "reasoning_effort": "medium"}
    response = post(daemon, "other/m", parts, **fields)
    dropped = "metadata, a%0D%0Ab%3A%20c, cache_control, reasoning_effort, max_tokens"
    assert (response.status_code, response.headers["x-bridge-dropped"]) == (200, dropped)
    assert (provider.requests[0].json["max_tokens"], provider.requests[0].json["reasoning_effort"]) == (77, "l")


@pytest.mark.parametrize(
    ("model", "fields", "named"),
    [
        ("translated/m", {"n": 2}, "`n`"),
        ("translated/m", {"logit_bias": {"1": 5}}, "`logit_bias`"),
        ("translated/m", {"tools": [{"type": "custom"}]}, "`tools[0]`"),
        ("translated/m", {"tool_choice": "required"}, "tool choice"),
        ("translated/m", {"messages": []}, "$.messages"),
        ("translated/m", {"messages": user([{"type": "text"}])}, "$.messages[0].content"),
        ("translated/m", {"messages": user([{"type": "file"}])}, "$.messages[0].content[0].type"),
        ("translated/m", {"messages": user([IMAGE | {"image_url": {"url": "https://a.example/b"}}])}, "fetches no URL"),
        ("text/m", {"messages": user([IMAGE])}, "`image_url`"),
        ("relayed/m", {"models": ["other"]}, "`models`"),
        ("relayed/m", {"Model": "other"}, "`Model`"),
        ("relayed/m", {"stream": "yes"}, "$.stream"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(daemon, provider, model, fields, named):
    response = post(daemon, model, **fields)
    assert (response.status_code, provider.requests) == (400, [])
    assert named in response.json()["error"]["message"]


@BOTH
@pytest.mark.parametrize("is_streamed", [True, False])
@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, openai.BadRequestError),
        (401, openai.AuthenticationError),
        (404, openai.NotFoundError),
        (429, openai.RateLimitError),
        (503, openai.InternalServerError),
    ],
)
def test_a_providers_refusal_is_a_real_status(daemon, provider, model, is_streamed, status, kind):
    error = {"message": f"Not now, {KEY}.", "code": "its_own"}
    provider.respond = lambda exchange: exchange.reply(status, {"error": error}, {"retry-after": "7"})
    with pytest.raises(kind, match="Not now") as caught:
        complete(daemon, is_streamed, model=model, messages=user("x"))
    assert (caught.value.status_code, caught.value.response.headers["retry-after"]) == (status, "7")
    assert (caught.value.code == "its_own") == (model == "relayed/m")
    assert KEY[-12:] not in caught.value.response.text


@BOTH
def test_overflow_has_openais_code(daemon, provider, model):
    error = {"message": "the request exceeds the available context size", "type": "exceed_context_size_error"}
    provider.respond = lambda exchange: exchange.reply(400, {"error": error})
    assert post(daemon, model).json()["error"]["code"] == "context_length_exceeded"


@BOTH
@pytest.mark.parametrize("ending", [b"", b'data: {"choi', b'data: {"error":{"message":"%s"}}\n\n' % KEY.encode()])
def test_a_failure_mid_stream_is_an_error_event(daemon, provider, model, ending):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(event({"content": "half"}) + ending)
        exchange.end()

    provider.respond = respond
    text = post(daemon, model, stream=True).text
    *before, last, _ = text.split("\n\n")
    assert '"half"' in before[-1]
    assert json.loads(last.removeprefix("data:"))["error"]["message"]
    assert KEY not in text


def test_models(daemon):
    client = openai_client(daemon)
    assert [model.id for model in client.models.list()] == [f"{name}/m" for name in ROUTES]
    assert client.models.retrieve("text/m").owned_by == "text"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("m")


@pytest.mark.parametrize(("name", "suggested"), [("m", "text/m"), ("relayed/M", "text/m"), ("relayed/n", "relayed/m")])
def test_any_other_name_is_a_404_with_suggestions(daemon, provider, name, suggested):
    with pytest.raises(openai.NotFoundError, match=f"`{suggested}`"):
        complete(daemon, False, model=name, messages=user("x"))
    assert not provider.requests


def test_no_other_path_is_forwarded(daemon, provider):
    with pytest.raises(openai.NotFoundError, match="serves only"):
        openai_client(daemon).embeddings.create(model="relayed/m", input="x")
    assert not provider.requests
