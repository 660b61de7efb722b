"""From a route's settings and a request to the bytes of a chat completion, with no daemon."""

import json
import re
from pathlib import Path

import msgspec
import pytest

from provider_bridge.apis.openai_chat import outbound
from provider_bridge.protocol.capabilities import Unsupported, require
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.settings import yaml_file
from provider_bridge.settings.routes import read_route
from tests.support.host import message

TOOL = {"name": "f", "description": "Finds.", "parameters": {"type": "object"}}
IMAGE = {"type": "image", "mediaType": "image/png", "data": "AAAA"}
IMAGE_PART = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def body(messages=None, settings="", url="http://127.0.0.1:1", model="", **fields):
    entry = yaml_file.parse(f"baseURL: {url}\nmodels: [{{id: m, {model}}}]\n{settings}", Path("config.yml"))
    route = read_route("p", entry, entry["baseURL"], entry["apiKeyEnv"])
    stated = {"provider": "p", "model": "m", "messages": messages or [message("Hi")], **fields}
    request = msgspec.json.decode(json.dumps(stated), type=RawRequest)
    require(request, outbound.capabilities(route, route.models[0]))
    steps = outbound.encode(request, route, route.models[0])
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return json.loads(end.value.body)


def options(**keywords):
    return {name: value for name, value in body(**keywords).items() if name not in body()}


def text(words):
    return {"type": "text", "text": words}


def calls(*ids):
    blocks = [{"type": "tool-call", "id": call_id, "name": "f", "arguments": "{}"} for call_id in ids]
    return message("", "assistant") | {"content": blocks}


def result(call_id, *blocks):
    content = [{"type": "tool-result", "toolCallId": call_id, "content": blocks}]
    return message("") | {"content": content, "source": {"kind": "tool", "callId": call_id}}


@pytest.mark.parametrize(
    ("url", "accepted", "kept"),
    [
        ("https://api.mistral.ai/v1", r"[A-Za-z0-9]{9}", 1),
        ("https://api.openai.com/v1", r".{1,40}", 2),
        ("http://127.0.0.1:1", r".+", 4),
    ],
)
def test_call_ids_fit_the_provider(url, accepted, kept):
    ids = ["abcDEF123", "toolu_01", "x" * 50 + "1", "x" * 50 + "2"]
    history = [calls(*ids), *map(result, ids)]
    assistant, *results = body(history, url=url)["messages"]
    sent = [call["id"] for call in assistant["tool_calls"]]
    assert sent == [entry["tool_call_id"] for entry in results]
    assert all(re.fullmatch(accepted, call_id) for call_id in sent)
    assert (sent[:kept], len(set(sent))) == (ids[:kept], 4)
    assert body([*history, message("More")], url=url)["messages"][0] == assistant


def test_a_later_system_message_stays_one_where_that_is_known_to_work():
    history = [message("Hi"), message("late", "system")]
    assert body(history, url="https://api.openai.com/v1")["messages"][1] == {"role": "system", "content": "late"}


def test_switches_for_strict_chat_templates():
    thought = calls("c")
    thought["content"][:0] = [{"type": "reasoning", "text": "Hm."}, text("Looking.")]
    compat = "{requiresToolResultName: true, requiresAssistantAfterToolResult: true, requiresThinkingAsText: true}"
    sent = body([thought, result("c", text("3")), message("And?"), message("Well?")], f"compat: {compat}")["messages"]
    assert [entry["role"] for entry in sent] == ["assistant", "tool", "assistant", "user", "user"]
    assert (sent[0]["content"], sent[1]["name"]) == ("Hm.\n\nLooking.", "f")


TEMPLATE = "chatTemplateKwargs: {a: {$var: thinking.enabled}, b: {$var: thinking.effort, omitWhenOff: true}, c: 1}"


@pytest.mark.parametrize(
    ("compat", "on", "off"),
    [
        ("zai, supportsReasoningEffort: no", {"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
        ("openrouter", {"reasoning": {"effort": "x"}}, {"reasoning": {"effort": "none"}}),
        ("together", {"reasoning": {"enabled": True}, "reasoning_effort": "x"}, {"reasoning": {"enabled": False}}),
        ("qwen", {"enable_thinking": True}, {"enable_thinking": False}),
        ("string-thinking", {"thinking": "x"}, {"thinking": "none"}),
        ("ant-ling", {"reasoning": {"effort": "x"}}, {}),
        (
            "qwen-chat-template",
            *({"chat_template_kwargs": {"enable_thinking": on, "preserve_thinking": True}} for on in (True, False)),
        ),
        (
            f"chat-template, {TEMPLATE}",
            {"chat_template_kwargs": {"a": True, "b": "x", "c": 1}},
            {"chat_template_kwargs": {"a": False, "c": 1}},
        ),
    ],
)
def test_a_models_own_thinking_format(compat, on, off):
    model = f"reasoningEfforts: {{off: , high: x}}, compat: {{thinkingFormat: {compat}}}"
    assert options(model=model, reasoningEffort="high") == on
    assert options(model=model, reasoningEffort="off") == off


def test_extra_body_fills_in_what_the_call_leaves_out():
    settings = (
        "extraBody: {temperature: 1, min_p: 0.1, stream_options: {x: '1'}}\ncompat: {openRouterRouting: {zdr: true}}"
    )
    sent = body(settings=settings, temperature=0)
    assert (sent["temperature"], sent["min_p"], sent["provider"]) == (0, 0.1, {"zdr": True})
    assert sent["stream_options"] == {"include_usage": True, "x": "1"}


def test_sampling_and_tool_options():
    sampling = options(topP=0.5, topK=4, seed=0, presencePenalty=1, frequencyPenalty=-1)
    assert sampling == {"top_p": 0.5, "top_k": 4, "seed": 0, "presence_penalty": 1, "frequency_penalty": -1}
    assert options(tools=[TOOL | {"strict": True}], toolChoice={"name": "f"}, parallelToolCalls=False) == {
        "tools": [{"type": "function", "function": TOOL | {"strict": True}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "parallel_tool_calls": False,
    }
    assert options(tools=[TOOL], toolChoice="required")["tool_choice"] == "required"
    assert options(toolChoice="none", parallelToolCalls=False) == {}  # OpenAI refuses both without tools


def test_response_formats():
    assert options(responseFormat={}) == {"response_format": {"type": "json_object"}}
    wanted = {"schema": {"type": "object"}, "strict": True}
    sent = body(responseFormat=wanted)["response_format"]
    assert sent == {"type": "json_schema", "json_schema": wanted | {"name": "response"}}


def test_images_keep_their_place_among_the_text():
    shown = message("") | {"content": [text("This"), IMAGE, text(""), text("or"), IMAGE | {"detail": "low"}]}
    low = {"type": "image_url", "image_url": IMAGE_PART["image_url"] | {"detail": "low"}}
    assert body([shown])["messages"] == [{"role": "user", "content": [text("This"), IMAGE_PART, text("or"), low]}]
    with pytest.raises(Unsupported, match="images"):
        body([shown], model="input: [text]")


@pytest.mark.parametrize("after", [[], [message("Fine.", "assistant")]])
def test_images_in_results_follow_the_last_result(after):
    sent = body([calls("a", "b"), result("a", IMAGE), result("b", text("See"), IMAGE), *after])["messages"]
    assert [entry["role"] for entry in sent] == ["assistant", "tool", "tool", "user", *["assistant"] * len(after)]
    assert [entry["content"] for entry in sent[1:3]] == ["The result is an image, which follows.", "See"]
    labels = [text(f"From the result of tool call {call_id}:") for call_id in "ab"]
    assert sent[3]["content"] == [labels[0], IMAGE_PART, labels[1], IMAGE_PART]
