"""Serving Messages, with the real SDK."""

import json

import anthropic
import pytest

from tests.apis.conftest import KEY
from tests.support import endpoint, messages
from tests.support.bridge import route
from tests.support.endpoint import CASES
from tests.support.messages import CALL, THINKING, USAGE, text
from tests.support.sdks import CALLERS_KEY, anthropic_client, http_client

EFFORTS = {"off": "none", "low": "low", "medium": "medium", "high": "high"}
ROUTES = {
    "relayed": {"api": "anthropic-messages"},
    "set-up": {
        "api": "anthropic-messages",
        "reasoning": "low",
        "extraBody": {"metadata": {"user_id": "u"}},
        "compat": {"forceAdaptiveThinking": True, "supportsTemperature": False},
        "models": [{"id": "m", "maxTokens": 77, "reasoningEfforts": EFFORTS}],
    },
    "translated": {"api": "anthropic-messages-translated"},
    "other": {"api": "anthropic-messages-translated"},
    "chat": {"models": [{"id": "m", "contextWindow": 9000, "reasoningEfforts": EFFORTS}]},
    "text": {"compat": {"supportsPrefill": True}, "models": [{"id": "m", "input": ["text"], "maxTokens": 77}]},
}
BOTH = pytest.mark.parametrize("model", ["relayed/m", "translated/m"])
STREAMED = pytest.mark.parametrize("is_streamed", [True, False])
TOOL = {"name": "find_bin", "input_schema": {"type": "object"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
CACHED = {"cache_control": {"type": "ephemeral"}}


def user(content):
    return {"role": "user", "content": content}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def result(content, call_id=CALL["id"]):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def create(daemon, is_streamed, model, history, **fields):
    api, fields = anthropic_client(daemon).messages, {"model": model, "messages": history, "max_tokens": 99} | fields
    if not is_streamed:
        return api.create(**fields)
    with api.stream(**fields) as stream:
        return stream.get_final_message()


def post(daemon, model, *history, path="/v1/messages", headers=None, **fields):
    body = {"model": model, "max_tokens": 99, "messages": history or [user("Hello")]} | fields
    return http_client(daemon).post(path, json=body, headers={"x-api-key": CALLERS_KEY} | (headers or {}))


def sent_to_chat(daemon, provider, *history, **fields):
    response = post(daemon, "chat/m", *history, **fields)
    assert response.status_code == 200, response.text
    return provider.requests[-1].json


@STREAMED
@pytest.mark.parametrize("model", ["relayed/m", "translated/m", "chat/m"])
def test_a_tool_round(daemon, provider, model, is_streamed):
    provider.respond = endpoint.follow_script if model == "chat/m" else messages.respond
    history = [user("tool=find_bin")]
    first = create(daemon, is_streamed, model, history, tools=[TOOL])
    [call] = [block for block in first.content if block.type == "tool_use"]
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "find_bin", {"bin": 7})
    history += [assistant(*first.content), user([result("bolts", call.id)])]
    answer = create(daemon, is_streamed, model, history, tools=[TOOL])
    assert ([block.text for block in answer.content], answer.stop_reason) == (["The tool said: bolts"], "end_turn")
    assert answer.usage.input_tokens == 9
    assert model == "chat/m" or answer.usage.model_dump(exclude_none=True) == USAGE


@STREAMED
@pytest.mark.parametrize("name", CASES)
def test_every_stream_case_translated(daemon, name, is_streamed):
    expect, request = CASES[name]["expect"], (daemon, is_streamed, "chat/m", [user(f"case={name}")])
    if expect["finish"] == "error":
        with pytest.raises(anthropic.APIStatusError) as caught:
            create(*request, tools=[TOOL])
        if caught.value.status_code != 200:
            headers = caught.value.response.headers
            assert "code" not in expect or headers["x-bridge-code"] == expect["code"]
            assert int(headers.get("retry-after-ms", 0)) == (expect.get("retryAfterMs") or 0)
        return
    reply = create(*request, tools=[TOOL])
    reasons = {"stop": "end_turn", "tool-calls": "tool_use", "max-tokens": "max_tokens"}
    assert reply.stop_reason == reasons[expect["finish"]]
    for kind, key in (("text", "text"), ("thinking", "reasoning")):
        assert "".join(getattr(block, kind) for block in reply.content if block.type == kind) == expect[key]
    calls = [block for block in reply.content if block.type == reply.stop_reason]
    assert [(call.name, call.input) for call in calls] == [(c["name"], c["arguments"]) for c in expect["toolCalls"]]
    usage, counts = reply.usage, expect["usage"] or {}
    assert [usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens] == [
        counts.get(name, 0) for name in ("inputTokens", "cacheReadTokens", "outputTokens")
    ]


def test_a_conversation_is_translated(daemon, provider):
    document = {"type": "document", "title": "Bins", "source": {"type": "text", "data": "Seven."}}
    sent = sent_to_chat(
        daemon,
        provider,
        user([text("Look."), document]),
        assistant(THINKING, text("")),
        assistant(text("Looking."), CALL),
        user([result([text("A photo."), IMAGE]), text("Well?")]),
        {"role": "system", "content": "Gone.", "clear_at": "next_user_message"},
        user("Go on."),
        {"role": "system", "content": [text("In French.")], "output_config": {"effort": "low"}},
        system=[text("x-anthropic-billing-header: cch=1;"), text("Be brief."), text("Be kind.")],
        tools=[TOOL],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        output_config={"effort": "high", "format": {"type": "json_schema", "schema": {"type": "object"}}},
        stop_sequences=["END"],
    )
    system, prompt, said, returned, picture, *rest = sent["messages"]
    assert system == {"role": "system", "content": "Be brief.\n\nBe kind."}
    assert prompt == user("Look.\n\n<document>\ntitle: Bins\n\nSeven.\n\n</document>")
    assert (said["content"], json.loads(said["tool_calls"][0]["function"]["arguments"])) == ("Looking.", {"bin": 7})
    assert returned == {"role": "tool", "tool_call_id": CALL["id"], "content": "A photo."}
    assert picture["content"][1]["image_url"]["url"] == "data:image/png;base64,AAAA"
    assert rest == [user("Well?"), user("Go on."), user("<system>\nIn French.\n</system>")]
    assert (sent["tool_choice"], sent["parallel_tool_calls"], sent["stop"]) == ("required", False, ["END"])
    assert (sent["response_format"]["json_schema"]["schema"], sent["reasoning_effort"]) == ({"type": "object"}, "low")


@pytest.mark.parametrize(
    ("fields", "effort"),
    [
        ({}, None),
        ({"thinking": {"type": "adaptive"}}, "high"),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "medium"}}, "medium"),
        ({"output_config": {"effort": "max"}}, "high"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "low"),
        ({"thinking": {"type": "enabled", "budget_tokens": 10_000}}, "medium"),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}}, "none"),
    ],
)
def test_thinking_becomes_an_effort(daemon, provider, fields, effort):
    assert sent_to_chat(daemon, provider, **fields).get("reasoning_effort") == effort


def test_a_deferred_tool_is_sent_once_it_is_loaded(daemon, provider):
    def names(*history, more=()):
        tools = [TOOL, *(TOOL | {"name": name, "defer_loading": True} for name in "ab"), *more]
        return [tool["function"]["name"] for tool in sent_to_chat(daemon, provider, *history, tools=tools)["tools"]]

    assert names() == ["find_bin"]
    found = user([result([{"type": "tool_reference", "tool_name": "b"}])])
    assert names(user("x"), assistant(CALL), found) == ["find_bin", "b"]
    assert names(more=[{"type": "tool_search_tool_bm25_20251119", "name": "search"}]) == ["find_bin", "a", "b"]
    changes = [
        {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "a"}},
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": TOOL | {"name": "c"}}},
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "find_bin"}},
    ]
    assert names(user("x"), {"role": "system", "content": changes}) == ["a", "c"]


def test_a_prefill_goes_to_a_route_that_continues_it(daemon, provider):
    assert post(daemon, "text/m", user("x"), assistant(text("It is"))).status_code == 200
    assert provider.requests[0].json["messages"][-1] == {"role": "assistant", "content": "It is"}


def test_hints_are_dropped_and_named(daemon, provider):
    tools = [TOOL | {"eager_input_streaming": True}, {"type": "web_search_20250305", "name": "web_search"}]
    fields = {"metadata": {}, "context_management": {}, "thinking": {"type": "adaptive"}, "max_tokens": 128_000}
    response = post(daemon, "text/m", user([text("x") | CACHED]), tools=tools, **fields)
    dropped = "metadata, context_management, tools.web_search, cache_control, thinking, max_tokens"
    assert (response.status_code, response.headers["x-bridge-dropped"]) == (200, dropped)
    assert (provider.requests[0].json["max_tokens"], len(provider.requests[0].json["tools"])) == (77, 1)


@pytest.mark.parametrize(
    ("model", "fields", "named"),
    [
        ("chat/m", {"messages": [user("x"), assistant(text("The answer is"))]}, "`prefill`"),
        ("chat/m", {"messages": []}, "$.messages"),
        ("chat/m", {"messages": [user(7)]}, "$.messages[0].content"),
        ("chat/m", {"messages": [user([{"type": "text"}])]}, "$.messages[0].content[0].text"),
        ("chat/m", {"messages": [user([{"type": "container_upload"}])]}, "`messages[0].content[0].type`"),
        ("chat/m", {"messages": [user([IMAGE | {"source": {"type": "url"}}])]}, "fetches no URL"),
        ("chat/m", {"messages": [user([IMAGE | {"type": "document"}])]}, "`messages[0].content[0].source`"),
        ("chat/m", {"messages": [user([result("x") | {"status": "running"}])]}, "content[0].status`"),
        ("chat/m", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "`tools[0]`"),
        ("chat/m", {"tool_choice": {"type": "tool", "name": "web_search"}}, "tool choice"),
        ("chat/m", {"mcp_servers": [{"name": "a"}]}, "`mcp_servers`"),
        ("chat/m", {"max_tokens": 0}, "$.max_tokens"),
        ("text/m", {"messages": [user([IMAGE])]}, "`image`"),
        ("relayed/m", {"fallbacks": [{"model": "other"}]}, "`fallbacks`"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(daemon, provider, model, fields, named):
    response = post(daemon, model, **fields)
    error = response.json()["error"]
    assert (response.status_code, error["type"], provider.requests) == (400, "invalid_request_error", [])
    assert named in error["message"]


@pytest.mark.parametrize("arguments", ['{"a":}', "[1]"])
def test_a_whole_replys_tool_input_is_always_an_object(daemon, provider, arguments):
    provider.respond = lambda exchange: exchange._answer(endpoint.call_delta(arguments, "find_bin", "c"), "tool_calls")
    assert create(daemon, False, "chat/m", [user("x")], tools=[TOOL]).content[0].input == {
        "invalid_arguments": arguments
    }


@STREAMED
def test_signatures_go_back_only_to_the_route_that_made_them(daemon, provider, is_streamed):
    provider.respond = lambda exchange: messages.answer(exchange, THINKING, CALL | {"id": "functions.f:0"})
    first = create(daemon, is_streamed, "translated/m", [user("x")], tools=[TOOL]).to_dict()["content"]
    history = [user("x"), assistant(first[0]), user("y"), assistant(*first), user([result("z", "functions.f:0")])]
    for model in ("translated/m", "other/m", "relayed/m"):
        assert post(daemon, model, *history).status_code == 200
    assert [THINKING["signature"].encode() in sent.body for sent in provider.requests[1:]] == [True, False, False]
    assert not any(b"provider-bridge" in sent.body or b"f:0" in sent.body for sent in provider.requests)
    *prompts, said, returned = provider.requests[-1].json["messages"]
    assert prompts == [user("x"), user("y")]
    assert said["content"] == [CALL | {"id": returned["content"][0]["tool_use_id"]}]


@STREAMED
def test_the_answer_is_the_last_block(daemon, provider, is_streamed):
    provider.respond = lambda exchange: messages.answer(exchange, THINKING, text("Seven."))
    reply = create(daemon, is_streamed, "translated/m", [user("x")])
    assert [block.type for block in reply.content] == ["thinking", "text"]


def test_a_relay_changes_only_the_model_and_the_key_and_still_records_usage(daemon, provider):
    whole = messages.message(THINKING, text("No error here."), stop_reason="refusal")
    events = messages.event("novel") + messages.stream(whole | {"usage": USAGE | {"output_tokens": 4321}})

    async def respond(exchange):
        exchange.begin(headers={"request-id": "r1", "anthropic-ratelimit-tokens-limit": "5"})
        await exchange.send(events)
        exchange.end()

    provider.respond = respond
    history = [user([text("x") | CACHED]), assistant(THINKING, {"type": "novel"}), {"role": "system", "content": "y"}]
    fields = {"stream": True, "novel": {"a": [1.5, None]}, "temperature": 0.5}
    passed = {"anthropic-version": "2026-10-21", "anthropic-beta": "a,b"}
    headers = {"authorization": f"Bearer {CALLERS_KEY}", "cookie": CALLERS_KEY, "Anthropic-Beta": "a"}
    headers |= passed | {"anthropic-beta": "b"}  # Go's SDK repeats the header
    path = f"/v1/messages?beta=true&key={CALLERS_KEY}"
    response = post(daemon, "relayed/m", *history, path=path, headers=headers, **fields)
    assert response.content == events
    assert (response.headers["request-id"], response.headers["anthropic-ratelimit-tokens-limit"]) == ("r1", "5")
    [sent] = provider.requests
    assert sent.json == {"model": "m", "max_tokens": 99, "messages": history} | fields
    assert sent.target == "/v1/messages?beta=true"
    assert sent.headers.items() >= (passed | {"x-api-key": KEY}).items()
    assert CALLERS_KEY not in repr(sent.headers) + daemon.log
    assert "4321 tokens out" in daemon.log


def test_a_relay_applies_the_routes_settings(daemon, provider):
    provider.respond = messages.respond
    post(daemon, "set-up/m", max_tokens=None, temperature=0.5)
    post(daemon, "set-up/m", thinking={"type": "disabled"})
    defaulted, stated = (sent.json for sent in provider.requests)
    assert (defaulted["max_tokens"], defaulted["metadata"], "temperature" in defaulted) == (77, {"user_id": "u"}, False)
    assert (defaulted["thinking"]["type"], defaulted["output_config"]) == ("adaptive", {"effort": "low"})
    assert (stated["max_tokens"], stated["thinking"], "output_config" in stated) == (99, {"type": "disabled"}, False)


def test_tokens_are_counted_only_by_the_provider(daemon, provider):
    provider.respond = messages.respond
    count = anthropic_client(daemon).messages.count_tokens
    assert count(model="set-up/m", messages=[user("x")]).input_tokens == 59
    with pytest.raises(anthropic.NotFoundError, match="never estimates"):
        count(model="chat/m", messages=[user("x")])
    [sent] = provider.requests
    assert (sent.target, sent.json) == ("/v1/messages/count_tokens", {"model": "m", "messages": [user("x")]})


def test_a_provider_that_cannot_count_is_still_healthy(bridge, endpoint):
    served = bridge.configure({"p": route(endpoint.url, api="anthropic-messages")}).start()
    endpoint.respond = lambda exchange: messages.refuse(exchange, "No such page.", 404, "not_found_error")
    assert post(served, "p/m", path="/v1/messages/count_tokens").json()["error"]["message"] == "No such page."
    assert not served.services()["provider:p"].detail


@BOTH
@STREAMED
@pytest.mark.parametrize(
    ("status", "kind", "raised"),
    [
        (400, "invalid_request_error", anthropic.BadRequestError),
        (401, "authentication_error", anthropic.AuthenticationError),
        (404, "not_found_error", anthropic.NotFoundError),
        (429, "rate_limit_error", anthropic.RateLimitError),
        (500, "api_error", anthropic.InternalServerError),
        (529, "overloaded_error", anthropic.OverloadedError),
    ],
)
def test_a_providers_refusal_is_a_real_status(daemon, provider, model, is_streamed, status, kind, raised):
    provider.respond = lambda exchange: messages.refuse(
        exchange, f"Not now, {KEY}.", status, kind, {"retry-after": "7"}
    )
    with pytest.raises(raised, match="Not now") as caught:
        create(daemon, is_streamed, model, [user("x")])
    response = caught.value.response
    assert (response.status_code, response.headers["retry-after"]) == (status, "7")
    assert (response.json()["type"], response.json()["error"]["type"]) == ("error", kind)
    assert KEY[-12:] not in response.text


@pytest.mark.parametrize("model", ["relayed/m", "chat/m"])
@pytest.mark.parametrize(
    ("said", "opening"),
    [
        ("prompt is too long: 9001 tokens > 8192 maximum", ": 9001 tokens > 8192 maximum."),
        ("request (9001 tokens) exceeds the available context size (8192 tokens)", ": 9001 tokens > 8192 maximum."),
        (
            "Maximum context length is 8,192 tokens. However, you requested 9,001 tokens",
            ": 9001 tokens > 8192 maximum.",
        ),
        ("The input token count (9001) exceeds the maximum number of tokens allowed (8192)", ": 9001 tokens > 8192"),
        ("maximum context length is 8192 tokens. However, you requested 100 output tokens", ". "),
        ("Your input exceeds the context window of this model.", ". "),
    ],
)
def test_overflow_is_worded_as_anthropic_words_it(daemon, provider, model, said, opening):
    provider.respond = lambda exchange: messages.refuse(exchange, said)
    response = post(daemon, model)
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith(f"prompt is too long{opening}")


@BOTH
@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        (b"", "api_error"),
        (b'event: content_block_delta\ndata: {"ty', "api_error"),
        (messages.event("error", error={"type": "overloaded_error", "message": KEY}), "overloaded_error"),
    ],
)
def test_a_failure_mid_stream_is_an_error_event(daemon, provider, model, ending, kind):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(messages.start(0, **text("")) + messages.delta(0, type="text_delta", text="half") + ending)
        exchange.end()

    provider.respond = respond
    body = post(daemon, model, stream=True).text
    *before, last, _ = body.split("\n\n")
    assert '"half"' in before[-1]
    assert json.loads(last.removeprefix("event: error\ndata:"))["error"]["type"] == kind
    assert KEY not in body


def test_models(daemon):
    models, ids = anthropic_client(daemon).models, [f"{name}/m" for name in ROUTES]
    assert [model.id for model in models.list().data] == ids
    assert [len(page.data) for page in models.list(limit=4).iter_pages()] == [4, 2]
    assert [model.id for model in models.list(limit=2, before_id=ids[3])] == [ids[1], ids[2], ids[0]]
    chat = models.retrieve("chat/m")
    assert (chat.type, chat.max_input_tokens, chat.created_at.year) == ("model", 9000, 1970)
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        models.retrieve("m")
    for query in ({"limit": 0}, {"after_id": "gone"}):
        with pytest.raises(anthropic.BadRequestError, match=next(iter(query))):
            models.list(**query)
