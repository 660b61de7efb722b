"""Routes with `api: anthropic-messages`."""

import json

import msgspec
import pytest

from provider_bridge.apis.anthropic import outbound
from provider_bridge.apis.anthropic.options import claude_version
from provider_bridge.apis.routes import Route
from provider_bridge.errors import BridgeError
from provider_bridge.protocol.requests import Message
from tests.apis.conftest import KEY
from tests.support import messages
from tests.support.host import message
from tests.support.messages import CALL, THINKING, text

EFFORTS = {"off": None, "low": "low", "high": "high"}
OLD, NEW = "claude-haiku-4-5-20251001", "claude-opus-5-5"
MODELS = [{"id": name, "reasoningEfforts": EFFORTS} for name in ("m", OLD, NEW)]
API = {"api": "anthropic-messages", "models": MODELS}
SWITCHES = ["allowEmptySignature", "supportsBlockBinding", "supportsEagerToolInputStreaming", "supportsStrictTools"]
ROUTES = {
    "p": API | {"cacheRetention": "none"},
    "cached": API,
    "long": API | {"cacheRetention": "long", "compat": {"supportsCacheControlOnTools": False}},
    "set-up": API
    | {
        "cacheRetention": "none",
        "thinkingBudgets": {"low": 3000},
        "extraBody": {"metadata": {"user_id": "u"}, "max_tokens": 1},
        "compat": dict.fromkeys(SWITCHES, True) | {"supportsOutputFormat": True},
    },
}
TOOLS = [{"name": "find_bin", "description": "", "parameters": {"type": "object"}}]
IMAGE = {"type": "image", "mediaType": "image/png", "data": "AAAA"}
SENT_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


@pytest.fixture
def send(daemon, provider):
    provider.respond = lambda exchange: messages.answer(exchange, THINKING, CALL)

    def send(route="p", model="m", messages=None, **options):
        prompt = msgspec.json.decode(json.dumps(messages or [message("Hello")]), type=list[Message[str]])
        daemon.client.complete(prompt, model=f"{route}/{model}", **options)
        return provider.requests[-1].json

    return send


def said(*blocks, provider="p", model="m", **source):
    source |= {"kind": "model", "provider": provider, "model": model}
    return message("", "assistant", content=list(blocks), source=source)


def call(call_id, arguments="{}"):
    return {"type": "tool-call", "id": call_id, "name": "find_bin", "arguments": arguments}


def result(call_id, *blocks, **fields):
    block = {"type": "tool-result", "toolCallId": call_id, "content": list(blocks)} | fields
    return message("", content=[block], source={"kind": "tool", "callId": call_id})


def test_a_plain_call_holds_only_what_the_api_requires(send, provider):
    assert send() == {
        "model": "m",
        "stream": True,
        "max_tokens": 8192,
        "messages": [{"role": "user", "content": [text("Hello")]}],
    }
    [sent] = provider.requests
    assert (sent.target, sent.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert sent.headers["anthropic-version"] == "2023-06-01"


def test_thinking_goes_back_unchanged_and_in_place_to_the_model_that_wrote_it(daemon, provider, send):
    content = [
        THINKING,
        text("Looking."),
        {"type": "redacted_thinking", "data": "x"},
        THINKING | {"thinking": ""},
        CALL,
    ]
    provider.respond = lambda exchange: messages.answer(exchange, *content)
    reply = daemon.host.generate("Hello", tools=TOOLS)
    history = [message("Hello"), said(*reply["blocks"], replayState=reply["replayState"]), result(CALL["id"])]
    assert send(messages=history)["messages"][1]["content"] == content
    for elsewhere in ({"route": "cached"}, {"model": NEW}):
        assert send(messages=history, **elsewhere)["messages"][1]["content"] == [text("Looking."), CALL]


def test_a_model_that_checks_the_history_may_drop_its_thinking(daemon, provider, send):
    for model in (NEW, OLD):
        reply = daemon.host.generate("Hello", "set-up", model, tools=TOOLS)
        earlier = said(*reply["blocks"], provider="set-up", model=model, replayState=reply["replayState"])
        send("set-up", model, messages=[message("Edited"), earlier, result(CALL["id"], text("x"))])
    binding = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert [sent.json.get("thinking") for sent in provider.requests] == [None, binding, None, None]
    assert ["anthropic-beta" in sent.headers for sent in provider.requests] == [False, True, False, False]


def test_another_providers_history_is_made_to_fit(send):
    history = [
        message("Be brief.", "system"),
        message("Find both."),
        said({"type": "reasoning", "text": "Only this."}),
        message("", content=[IMAGE, text(" \n")]),
        said(text(""), call("functions.find:0", '{"bin":'), call("b", "")),
        result("functions.find:0", IMAGE),
        message("In French.", "system"),
        result("b", isError=True),
        said(call("b")),
        result("b", text("Again.")),
        said(text("Done.")),
        message(""),
    ]
    sent = send(messages=history, system="Be kind.")
    assert sent["system"] == [text("Be kind.\n\nBe brief.")]
    assert [turn["role"] for turn in sent["messages"]] == ["user", "assistant"] * 3 + ["user"]
    prompt, calls, results, [again], [its_result], _, last = (turn["content"] for turn in sent["messages"])
    assert (prompt, last) == ([text("Find both."), SENT_IMAGE], [text("(empty)")])
    assert [block["input"] for block in calls] == [{"invalid_arguments": '{"bin":'}, {}]
    assert calls[0]["id"].isalnum()
    assert results == [
        {"type": "tool_result", "tool_use_id": calls[0]["id"], "content": [SENT_IMAGE]},
        {"type": "tool_result", "tool_use_id": "b", "content": "The tool failed.", "is_error": True},
        text("<system>\nIn French.\n</system>"),
    ]
    assert its_result["tool_use_id"] == again["id"] != "b"
    unsigned = {"type": "thinking", "thinking": "Only this.", "signature": ""}
    history[2]["content"].append(text("And this."))
    assert send("set-up", messages=history)["messages"][1]["content"] == [unsigned, text("And this.")]


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "high"}}


@pytest.mark.parametrize(
    ("route", "model", "fields", "expected"),
    [
        ("p", OLD, {"temperature": 1.5}, {"temperature": 1}),
        ("p", OLD, {"top_p": 0.5, "top_k": 3}, {"temperature": 0.7, "top_k": 3}),
        ("p", "m", {"top_p": 0.5}, {"temperature": 0.7, "top_p": 0.5}),
        ("p", OLD, {"reasoning_effort": "off"}, {"temperature": 0.7, "thinking": {"type": "disabled"}}),
        ("p", OLD, {"reasoning_effort": "high"}, budget(16384)),
        ("set-up", OLD, {"reasoning_effort": "low"}, budget(3000)),
        ("p", OLD, {"reasoning_effort": "high", "max_tokens": 4000}, budget(3000)),
        ("p", OLD, {"reasoning_effort": "high", "max_tokens": 1000}, {"temperature": 0.7}),
        ("p", OLD, {"reasoning_effort": "high", "tools": TOOLS, "tool_choice": "required"}, {"temperature": 0.7}),
        ("p", NEW, {}, {}),
        ("p", NEW, {"reasoning_effort": "high"}, ADAPTIVE),
    ],
)
def test_thinking_and_sampling_are_as_the_model_takes_them(send, route, model, fields, expected):
    sent = send(route, model, **{"temperature": 0.7} | fields)
    assert {key: sent[key] for key in sent.keys() & {*ADAPTIVE, "temperature", "top_p", "top_k"}} == expected
    assert sent["max_tokens"] == fields.get("max_tokens", 8192 if model == "m" else 32_000)


@pytest.mark.parametrize(
    ("model", "version"),
    [
        ("claude-3-7-sonnet-20250219", 3.7),
        ("claude-sonnet-4-20250514", 4),
        ("anthropic/claude-opus-4.7", 4.7),
        ("us.anthropic.claude-opus-4-6-v1", 4.6),
        ("claude-fable-5", 5),
        ("claude-mythos-preview", float("inf")),
        ("glm-5", 0),
    ],
)
def test_a_claudes_version_is_read_from_its_name(model, version):
    assert claude_version(model) == version


def test_tools_a_schema_and_stops(send):
    schema = {"type": "object", "required": ["a"]}
    fields = {"tool_choice": "find_bin", "parallel_tool_calls": False, "schema": schema}
    sent = send(model=OLD, tools=[TOOLS[0] | {"parameters": {}}], stop=["END"], **fields)
    assert sent["tools"] == [{"name": "find_bin", "description": "", "input_schema": {"type": "object"}}]
    assert sent["tool_choice"] == {"type": "tool", "name": "find_bin", "disable_parallel_tool_use": True}
    assert sent["output_config"] == {"format": {"type": "json_schema", "schema": schema}}
    assert sent["stop_sequences"] == ["END"]
    sent = send("set-up", tools=[TOOLS[0] | {"strict": True}], tool_choice="none")
    assert (sent["tools"][0]["strict"], sent["tools"][0]["eager_input_streaming"]) == (True, True)
    assert (sent["tool_choice"], sent["metadata"], sent["max_tokens"]) == ({"type": "none"}, {"user_id": "u"}, 8192)


@pytest.mark.parametrize(
    ("route", "fields", "named"),
    [
        ("set-up", {"json_mode": True}, "only to a schema"),
        ("p", {"schema": {}}, "`responseFormat`"),
        ("p", {"seed": 1}, "`seed`"),
    ],
)
def test_what_the_api_lacks_is_refused_before_the_provider_is_called(send, provider, route, fields, named):
    with pytest.raises(BridgeError, match=named):
        send(route, **fields)
    assert not provider.requests


def test_cache_breakpoints(send):
    def marks(route, **fields):
        history = [message(str(number), "assistant" if number % 2 else "user") for number in range(7)]
        sent = send(route, messages=history, system="Be brief.", tools=TOOLS, **fields)
        parts = [*sent["tools"], *sent["system"], *messages.blocks_of(sent["messages"])]
        return {part.get("name") or part["text"]: part["cache_control"] for part in parts if "cache_control" in part}

    assert marks("cached") == {name: {"type": "ephemeral"} for name in ("find_bin", "Be brief.", "4", "6")}
    assert marks("long") == {name: {"type": "ephemeral", "ttl": "1h"} for name in ("Be brief.", "4", "6")}
    assert marks("p") == marks("cached", purpose="session-title") == {}


def test_a_base_url_with_or_without_v1():
    assert [outbound.base_path(path) for path in ("", "/v1", "/anthropic")] == ["/v1", "/v1", "/anthropic/v1"]
    with pytest.raises(ValueError, match="must end before"):
        outbound.base_path("/v1/messages")


def test_a_paged_list_gives_limits_and_efforts():
    def entry(name, *supported, **fields):
        def flags(*names):
            return {key: {"supported": key in supported} for key in names}

        thinking = {"supported": True, "types": flags("adaptive", "disabled", "between_tools")}
        capabilities = flags("image_input", "structured_outputs") | {
            "effort": flags("low", "max"),
            "thinking": thinking,
        }
        return {"id": name, "capabilities": capabilities} | fields

    limits = {"display_name": "A", "max_input_tokens": 200_000, "max_tokens": 64_000}
    pages = [
        {"data": [entry("a", "disabled", "image_input", **limits)], "has_more": True, "last_id": "a"},
        {"data": [entry("b", "adaptive", "between_tools", "max", "structured_outputs"), {"id": "c"}]},
    ]
    route = Route(id="p", display_name="p", base_url="http://127.0.0.1/v1", compat=outbound.default_compat(""))
    listing = outbound.list_models(route)
    assert next(listing).path == "models?limit=1000"
    assert "after_id=a" in listing.send(json.dumps(pages[0]).encode()).path
    with pytest.raises(StopIteration) as end:
        listing.send(json.dumps(pages[1]).encode())
    a, b, c = end.value.value
    assert (a.name, a.context_window, a.max_tokens) == ("A", 200_000, 64_000)
    assert list(a.reasoning_efforts) == ["off", "low", "medium", "high", "xhigh", "max"]
    assert (b.reasoning_efforts, c.reasoning_efforts) == ({"off": "between_tools", "max": "max"}, {})
    assert [model.compat.thinks_adaptively(model.id) for model in (a, b)] == [False, True]
    can = [outbound.capabilities(route, model) & {"images", "response_format"} for model in (a, b, c)]
    assert can == [{"images"}, {"response_format"}, {"images"}]
