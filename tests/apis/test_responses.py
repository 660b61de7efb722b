"""Responses, served and called, through a daemon."""

import json
import re
from itertools import count

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.apis.conftest import KEY
from tests.support import responses
from tests.support.bridge import eventually
from tests.support.endpoint import CASES, call_delta, event
from tests.support.responses import ENCRYPTED, REASONING, THOUGHT, answer, encoded, events, function_call, message
from tests.support.sdks import CALLERS_KEY, http_client, openai_client

RELAYED, TRANSLATED = {"api": "openai-responses"}, {"api": "openai-responses-translated"}
TUNED = {"id": "m", "maxTokens": 77, "reasoningEfforts": {"off": "none", "high": "deep"}}
LIMITED = {"supportsDeveloperRole": False, "supportsTemperature": False, "supportsReasoningSummary": False}
ROUTES = {
    "chat": {},
    "relayed": RELAYED,
    "limited": RELAYED | {"models": [TUNED], "compat": LIMITED, "extraBody": {"metadata": {"team": "a"}}},
    "translated": TRANSLATED | {"models": [{"id": "m"}, {"id": "n"}, {"id": "gpt-5.2"}, {"id": "gpt-4.1"}]},
    "other": TRANSLATED | {"models": [TUNED | {"input": ["text"]}], "extraBody": {"service_tier": "flex"}},
}
BOTH = pytest.mark.parametrize("model", ["relayed/m", "translated/m"])
STREAMED_OR_NOT = pytest.mark.parametrize("is_streamed", [True, False])
TOOLS = [{"type": "function", "name": "find_bin", "parameters": {"type": "object"}}]
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"}
CODEX = {"x-codex-window-id": "1"}
EVENT = TypeAdapter(ResponseStreamEvent)


def user(content):
    return [{"role": "user", "content": content}]


def post(daemon, model, input="Hello", headers=None, **fields):
    body = {"model": model, "input": input} | fields
    return http_client(daemon).post(
        "/v1/responses", json=body, headers={"authorization": CALLERS_KEY} | (headers or {})
    )


def events_of(text):
    assert text.endswith("\n\ndata: [DONE]\n\n")
    named = re.findall(r"^event: (.*)\ndata: (.*)\n\n", text, re.MULTILINE)
    listed = [json.loads(data) for _, data in named]
    assert [(name, number) for (name, _), number in zip(named, count())] == [
        (event["type"], event["sequence_number"]) for event in listed
    ]
    return listed


def create(daemon, is_streamed, **fields):
    """The final response, once the SDK has followed each event, and its types have passed them all."""
    api = openai_client(daemon).responses
    if not is_streamed:
        return Response.model_validate(api.create(**fields).to_dict())
    state = openai.lib.streaming.responses.ResponseStreamState(input_tools=[], text_format=openai.omit)
    texts, done = {}, []
    for number, sent in enumerate(api.create(stream=True, **fields)):
        state.handle_event(sent)
        assert EVENT.validate_python(sent.to_dict()).sequence_number == number
        if sent.type.endswith(".delta"):
            texts[sent.item_id] = texts.get(sent.item_id, "") + sent.delta
        elif sent.type.endswith(("text.done", "arguments.done", "input.done")):
            assert texts[sent.item_id] in sent.to_dict().values()
        elif sent.type == "response.output_item.done":
            done.append(sent.item.to_dict())
    assert [item.to_dict() for item in sent.response.output] == done
    return sent.response


def history(reply, output="bolts"):
    items = [item.to_dict() for item in reply.output]
    calls = [item for item in items if "call_id" in item]
    results = [{"type": f"{call['type']}_output", "call_id": call["call_id"], "output": output} for call in calls]
    return [*user("x"), *items, *results]


def chat_stream(*deltas, reason="stop"):
    async def respond(exchange):
        exchange.begin()
        for delta in deltas:
            await exchange.send(event(delta))
        await exchange.finish(reason)

    return respond


@BOTH
@STREAMED_OR_NOT
def test_a_tool_round_with_encrypted_reasoning(daemon, provider, model, is_streamed):
    provider.respond = responses.respond
    reply = create(daemon, is_streamed, model=model, input="x", tools=TOOLS)
    thought, call = reply.output[:2]
    assert (thought.summary[0].text, call.name, json.loads(call.arguments)) == (THOUGHT, "find_bin", {"bin": 7})
    last = create(daemon, is_streamed, model=model, input=history(reply), tools=TOOLS)
    assert (last.output_text, last.usage.to_dict()) == ("The tool said: bolts", responses.USAGE)
    sent = provider.requests[1]
    assert sent.json["input"][1:3] == [REASONING, function_call("find_bin", {"bin": 7})]
    assert (sent.target, sent.headers["authorization"]) == ("/v1/responses", f"Bearer {KEY}")


@STREAMED_OR_NOT
@pytest.mark.parametrize("name", CASES)
def test_every_stream_case_translated(daemon, name, is_streamed):
    expect, fields = CASES[name]["expect"], {"model": "chat/m", "input": f"case={name}", "tools": TOOLS}
    if expect["finish"] == "error":
        with pytest.raises(openai.APIError) as caught:
            create(daemon, is_streamed, **fields)
        if isinstance(caught.value, openai.APIStatusError) and "code" in expect:
            assert caught.value.response.headers["x-bridge-code"] == expect["code"]
        return
    reply = create(daemon, is_streamed, **fields)
    assert reply.status == ("incomplete" if expect["finish"] == "max-tokens" else "completed")
    assert reply.output_text == expect["text"]
    assert "".join(part.text for item in reply.output for part in getattr(item, "summary", ())) == expect["reasoning"]
    assert [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"] == [
        (call["name"], call["arguments"]) for call in expect["toolCalls"]
    ]
    if usage := expect["usage"]:
        cached = reply.usage.input_tokens_details.cached_tokens
        assert cached == usage.get("cacheReadTokens", 0)
        assert reply.usage.input_tokens == usage["inputTokens"] + cached + usage.get("cacheWriteTokens", 0)
        assert reply.usage.output_tokens == usage["outputTokens"]


@STREAMED_OR_NOT
def test_namespaces_and_custom_tools_go_there_and_back(daemon, provider, is_streamed):
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    long = "mcp.a server/" * 6
    declared = [
        {"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec", "format": grammar}]},
        {"type": "namespace", "name": "store", "description": "The store.", "tools": TOOLS},
        {"type": "namespace", "name": long, "tools": TOOLS},
    ]
    given = [{"type": "additional_tools", "role": "developer", "tools": declared}]
    plain = [TOOLS[0] | {"name": "store__find_bin"}]
    code = 'say("é")\n'

    async def call_each(exchange):
        names = [tool["function"]["name"] for tool in exchange.json["tools"]]
        deltas = [call_delta(json.dumps({"input": code}), name, f"c{at}") for at, name in enumerate(names)]
        await chat_stream(*deltas, reason="tool_calls")(exchange)

    provider.respond = call_each
    reply = create(daemon, is_streamed, model="chat/m", input=[*given, *user("x")], tools=plain)
    assert [(item.type, item.namespace, item.name) for item in reply.output] == [
        ("function_call", None, "store__find_bin"),
        ("custom_tool_call", "functions", "exec"),
        ("function_call", "store", "find_bin"),
        ("function_call", long, "find_bin"),
    ]
    assert reply.output[1].input == code
    post(daemon, "chat/m", given + history(reply, [{"type": "input_text", "text": "ok"}]), tools=plain)
    sent = provider.requests[1].json
    tools = [tool["function"] for tool in sent["tools"]]
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", tool["name"]) for tool in tools)
    assert ("start: /.+/" in tools[1]["description"], tools[2]["description"]) == (True, "The store.")
    _, assistant, *results = sent["messages"]
    assert [
        (call["function"]["name"], json.loads(call["function"]["arguments"])) for call in assistant["tool_calls"]
    ] == [(tool["name"], {"input": code}) for tool in tools]
    assert [(result["tool_call_id"], result["content"]) for result in results] == [(f"c{at}", "ok") for at in range(4)]


@STREAMED_OR_NOT
def test_a_call_that_the_limit_cut_off_is_never_done(daemon, provider, is_streamed):
    provider.respond = chat_stream({"content": "Now."}, call_delta('{"input":"rm -r /tm', "run", "c1"), reason="length")
    reply = create(daemon, is_streamed, model="chat/m", input="x", tools=[{"type": "custom", "name": "run"}])
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [item.type for item in reply.output] == ["message"]


def test_a_request_keeps_its_meaning_through_both_translations(daemon, provider):
    provider.respond = responses.respond
    schema = {"type": "json_schema", "name": "bin", "schema": {"type": "object"}, "strict": True}
    asked = {"type": "input_text", "text": "What is this?"}
    call = {"type": "function_call", "call_id": "c1", "name": "find_bin", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c1", "output": [asked, IMAGE]}
    items = [{"role": "developer", "content": "Be kind."}, *user([asked, IMAGE]), message("Wait."), call, result]
    settings = {
        "tool_choice": {"type": "function", "name": "find_bin"},
        "parallel_tool_calls": False,
        "text": {"format": schema},
        "max_output_tokens": 9,
        "temperature": 0.5,
        "top_p": 0.25,
    }
    reply = post(daemon, "translated/m", [*items, *user("So?")], instructions="Be brief.", tools=TOOLS, **settings)
    assert "x-bridge-dropped" not in reply.headers
    assert settings.items() <= reply.json().items()
    said = [("system", "Be brief.\n\nBe kind."), ("user", [asked, IMAGE]), ("assistant", "Wait."), ("user", "So?")]
    messages = [{"type": "message", "role": role, "content": content} for role, content in said]
    assert provider.requests[0].json == settings | {
        "model": "m",
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "tools": [TOOLS[0] | {"description": "", "strict": False}],
        "input": [*messages[:3], call, result, messages[3]],
    }


def test_a_message_between_agents_is_a_users_unless_it_is_really_encrypted(daemon, provider):
    def send(payload):
        parts = [{"type": "input_text", "text": "Task: "}, {"type": "encrypted_content", "encrypted_content": payload}]
        return post(daemon, "chat/m", [{"type": "agent_message", "author": "/root", "content": parts}]).status_code

    assert [send("count"), send(ENCRYPTED)] == [200, 400]
    assert [sent.json["messages"] for sent in provider.requests] == [user("Task: count")]


def test_allowed_tools_are_the_only_ones_sent(daemon, provider):
    choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "find_bin"}]}
    post(daemon, "chat/m", tools=[*TOOLS, TOOLS[0] | {"name": "burn"}], tool_choice=choice)
    sent = provider.requests[0].json
    assert ([tool["function"]["name"] for tool in sent["tools"]], sent["tool_choice"]) == (["find_bin"], "required")


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("gpt-5.2", {"reasoning": {"summary": "auto"}, "include": ["reasoning.encrypted_content"]}),
        ("gpt-4.1", {"temperature": 0.7}),
    ],
)
def test_openais_models_get_only_what_they_take(daemon, provider, model, expected):
    provider.respond = responses.respond
    assert daemon.host.generate("x", "translated", model, temperature=0.7, maxTokens=8)["text"] == "Hello."
    sent = provider.requests[0].json
    assert {name: sent[name] for name in ("reasoning", "include", "temperature") if name in sent} == expected
    assert sent["max_output_tokens"] == 16


@STREAMED_OR_NOT
def test_reasoning_goes_back_only_to_the_route_and_model_that_made_it(daemon, provider, is_streamed):
    silent = REASONING | {"id": "rs_2", "summary": []}
    output = [REASONING, message("Looking.", phase="commentary"), silent, function_call("find_bin", {})]
    provider.respond = lambda exchange: answer(exchange, output)
    items = history(create(daemon, is_streamed, model="translated/m", input="x", tools=TOOLS))
    for model in ("translated/m", "translated/n", "other/m", "relayed/m"):
        post(daemon, model, items, tools=TOOLS)
    same, *others = provider.requests[1:]
    assert same.json["input"][1:-1] == output
    for sent in others:
        assert [item.get("type") for item in sent.json["input"][1:-1]] == ["message", "function_call"]
        assert not re.search(f'{ENCRYPTED}|bridge|"id"', sent.body.decode())


def test_hints_are_dropped_and_named(daemon, provider):
    provider.respond = responses.respond
    fields = {"prompt_cache_key": "k", "store": True, "text": {"verbosity": "low"}, "reasoning": {"effort": "low"}}
    items = [*user("x"), {"type": "web_search_call", "id": "ws_1"}]
    reply = post(daemon, "other/m", items, tools=[{"type": "web_search"}], **fields)
    dropped = "prompt_cache_key, store, text.verbosity, tools.web_search, input.web_search_call, reasoning.effort"
    assert (reply.status_code, reply.headers["x-bridge-dropped"]) == (200, dropped)
    sent = provider.requests[0].json
    assert sent["reasoning"] == {"effort": "deep", "summary": "auto"}
    assert (sent["store"], sent["max_output_tokens"], sent["service_tier"]) == (False, 77, "flex")


@pytest.mark.parametrize(
    ("model", "fields", "named"),
    [
        ("chat/m", {"previous_response_id": "resp_1"}, "`previous_response_id` .* whole conversation"),
        ("chat/m", {"conversation": "conv_1"}, "`conversation`"),
        ("chat/m", {"prompt": {"id": "p"}}, "`prompt` .* `instructions`"),
        ("chat/m", {"include": ["message.output_text.logprobs"]}, "`include`"),
        ("chat/m", {"input": [{"type": "item_reference", "id": "a"}]}, "`item_reference` .* `store: false`"),
        ("chat/m", {"input": [{"id": "a"}]}, "`item_reference`"),
        ("chat/m", {"input": [{"type": "compaction", "encrypted_content": "a"}]}, r"input\[0\].type"),
        ("chat/m", {"input": []}, "at least one"),
        ("chat/m", {"input": [{"content": "a"}]}, "`role`"),
        ("chat/m", {"input": [{"type": "function_call", "name": "f"}]}, "`call_id`"),
        ("chat/m", {"input": user([{"type": "input_file", "file_id": "f"}])}, r"input\[0\].content\[0\]"),
        ("chat/m", {"input": user([IMAGE | {"image_url": "https://a.example/b"}])}, "fetches no URL"),
        ("chat/m", {"input": user([{"type": "input_image", "file_id": "f"}])}, "fetches no URL"),
        ("chat/m", {"tools": [{"type": "function"}]}, r"`name` - at `\$.tools\[0\]"),
        ("chat/m", {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "`tool_choice`"),
        ("chat/m", {"text": {"format": {"type": "json_schema"}}}, "`schema`"),
        ("other/m", {"input": user([IMAGE])}, "`input_image`"),
        ("chat/m", {"background": True}, "`background`"),
        ("relayed/m", {"background": True}, "`background`"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(daemon, provider, model, fields, named):
    reply = post(daemon, model, **fields)
    assert (reply.status_code, provider.requests) == (400, [])
    assert re.search(named, reply.json()["error"]["message"])


def test_a_relay_changes_only_the_model_and_the_key_and_still_records_usage(daemon, provider):
    listed = events([message('An "error" in the "response".')], usage={"input_tokens": 5, "output_tokens": 4321})
    stream = encoded([*listed[:3], {"type": "response.novel"}, *listed[3:]])

    async def respond(exchange):
        exchange.begin()
        await exchange.send(stream)
        await (exchange.hang() if exchange.json["input"] == "hang" else exchange.send(b"data: [DONE]\n\n"))
        exchange.end()

    provider.respond = respond
    fields = {"stream": True, "previous_response_id": "resp_0", "tools": [{"type": "web_search"}], "novel": [None]}
    assert post(daemon, "relayed/m", **fields).content == stream + b"data: [DONE]\n\n"
    [sent] = provider.requests
    assert sent.json == {"model": "m", "input": "Hello"} | fields
    assert CALLERS_KEY not in repr(sent.headers) + daemon.log

    # Codex hangs up at the last event.
    with openai_client(daemon).responses.create(model="relayed/m", input="hang", stream=True) as streamed:
        next(sent for sent in streamed if sent.type == "response.completed")
    assert eventually(lambda: re.findall(r"(\w+) in \d+ ms, 4321 tokens out", daemon.log)[1:]) == ["succeeded"]


def test_a_relay_applies_the_routes_settings(daemon, provider):
    provider.respond = responses.respond
    items = [{"role": "developer", "content": "Be brief."}]
    post(daemon, "limited/m", items, temperature=1, reasoning={"effort": "high", "summary": "auto"})
    assert provider.requests[0].json == {
        "model": "m",
        "input": [{"role": "system", "content": "Be brief."}],
        "reasoning": {"effort": "deep"},
        "max_output_tokens": 77,
        "metadata": {"team": "a"},
    }


@BOTH
@STREAMED_OR_NOT
@pytest.mark.parametrize(
    ("status", "said", "kind", "code"),
    [
        (400, "The prompt is too long", openai.BadRequestError, "context_length_exceeded"),
        (401, "Who?", openai.AuthenticationError, "invalid_api_key"),
        (429, "Not now", openai.RateLimitError, "rate_limit_exceeded"),
        (503, "Broken", openai.InternalServerError, "server_error"),
    ],
)
def test_a_providers_refusal_is_a_real_status(daemon, provider, model, is_streamed, status, said, kind, code):
    provider.respond = lambda exchange: exchange.reply(status, {"error": {"message": said}}, {"retry-after": "7"})
    with pytest.raises(kind, match=said) as caught:
        create(daemon, is_streamed, model=model, input="x")
    assert (caught.value.code, caught.value.response.headers["retry-after"]) == (code, "7")


@BOTH
def test_codex_alone_is_given_a_wait_that_the_provider_did_not_state(daemon, provider, model):
    provider.respond = lambda exchange: exchange.reply(429, {"error": {"message": "Not now."}})
    replies = [post(daemon, model, headers=headers, stream=True) for headers in (CODEX, {})]
    assert [(reply.status_code, reply.headers.get("retry-after")) for reply in replies] == [(429, "5"), (429, None)]


@BOTH
def test_a_rate_limit_mid_stream_has_its_wait_in_the_words_that_codex_reads(daemon, provider, model):
    error = {"code": "rate_limit_exceeded", "message": "Retry after 7 seconds."}
    provider.respond = lambda exchange: answer(exchange, [message("half")], "failed", error=error)
    failed = events_of(post(daemon, model, stream=True).text)[-1]["response"]["error"]
    assert (failed["code"], "try again in 7.000s" in failed["message"]) == ("rate_limit_exceeded", True)


FAILED = {"code": "server_error", "message": f"It broke for {KEY}."}


@BOTH
@pytest.mark.parametrize(
    "ending",
    [
        b"",
        b"data: [DONE]\n\n",
        b'event: response.completed\ndata: {"ty',
        encoded([{"type": "error", **FAILED}]),
        encoded([{"type": "error", "error": FAILED}]),
        b"data: %s\n\n" % json.dumps({"type": "error", **FAILED}).encode(),
        encoded(events([], "failed", error=FAILED)[-1:]),
    ],
)
def test_a_failure_mid_stream_makes_the_sdk_raise_and_ends_in_response_failed(daemon, provider, model, ending):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(encoded(events([message("half")])[:4]) + ending)
        exchange.end()

    provider.respond = respond
    with pytest.raises(openai.APIError, match="It broke" if b"broke" in ending else "stopped before its end"):
        create(daemon, True, model=model, input="x")
    text = post(daemon, model, stream=True).text
    first, *_, half, error, failed = events_of(text)
    assert (half["delta"], error["type"], failed["type"]) == ("half", "error", "response.failed")
    assert (failed["response"]["id"], KEY in text) == (first["response"]["id"], False)
