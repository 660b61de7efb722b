"""Routes with `api: ollama`."""

import json

import openai
import pytest

from tests.support import ollama
from tests.support.bridge import Bridge, eventually, route
from tests.support.endpoint import Endpoint
from tests.support.sdks import http_client, openai_client

SIZED = [{"id": "m", "contextWindow": 1000, "maxTokens": 77}, {"id": "llama3.2", "contextWindow": 131072}]
ROUTES = {
    "p": {"models": [{"id": name} for name in ("m", "llama3.2", "tuned:1b", "levels:20b", "absent")]},
    "sized": {"models": SIZED, "reasoning": "off", "extraBody": {"keep_alive": "1h", "options": {"min_p": 0.1}}},
    "found": {"models": [], "discover": True},
}
TOOLS = [{"type": "function", "function": {"name": "find_bin", "description": "", "parameters": {"type": "object"}}}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
NEVER_CUT = {"stream": True, "truncate": False, "shift": False}


@pytest.fixture(scope="module")
def running():
    with Endpoint() as endpoint, Bridge() as bridge:
        endpoint.respond = ollama.respond
        urls = [endpoint.url, endpoint.url.removesuffix("/v1"), endpoint.url.replace("/v1", "/api/")]
        routes = {name: route(url, api="ollama", **ROUTES[name]) for name, url in zip(ROUTES, urls, strict=True)}
        bridge.configure(routes).start()
        eventually(lambda: bridge.log.count("models listed") == len(ROUTES))
        yield bridge, endpoint


@pytest.fixture
def daemon(running):
    running[1].requests.clear()
    return running[0]


@pytest.fixture
def sent(running):
    return lambda: [exchange.json for exchange in running[1].requests if exchange.target == "/api/chat"]


def user(content):
    return {"role": "user", "content": content}


def complete(daemon, model, *messages, **fields):
    return openai_client(daemon).chat.completions.create(model=model, messages=messages or [user("Hi")], **fields)


def test_a_tool_turn_with_thinking(daemon, sent):
    messages = [{"role": "system", "content": "Be brief."}, user("Where?")]
    [choice] = complete(daemon, "p/m", *messages, tools=TOOLS, reasoning_effort="medium").choices
    assert (choice.finish_reason, choice.message.reasoning_content) == ("tool_calls", ollama.THOUGHT)
    result = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "bolts"}
    answer = complete(daemon, "p/m", *messages, choice.message.model_dump(), result, tools=TOOLS)
    assert (answer.choices[0].message.content, answer.usage.prompt_tokens) == ("The tool said: bolts", 9)
    first, second = sent()
    assert first == {"model": "m", "messages": messages, "tools": TOOLS, "think": True} | NEVER_CUT
    called = {"id": "call_1", "function": {"index": 0, "name": "find_bin", "arguments": {"bin": 7}}}
    assert second["messages"][2:] == [
        {"role": "assistant", "content": "", "thinking": ollama.THOUGHT, "tool_calls": [called]},
        result | {"tool_name": "find_bin"},
    ]


@pytest.mark.parametrize("arguments", ["", '{"bin":', "[1]"])
def test_arguments_in_the_history_are_always_an_object(daemon, sent, arguments):
    call = {"id": "x", "type": "function", "function": {"name": "find_bin", "arguments": arguments}}
    history = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "x", "content": "no"}]
    complete(daemon, "p/m", user("Where?"), *history)
    assert isinstance(sent()[0]["messages"][1]["tool_calls"][0]["function"]["arguments"], dict)


def test_images_schemas_and_options(daemon, sent):
    schema = {"type": "object", "required": ["a"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    options = {"temperature": 0, "top_p": 0.5, "seed": 0, "stop": ["x"], "presence_penalty": 1}
    complete(daemon, "p/m", user([{"type": "text", "text": "What?"}, IMAGE]), response_format=wanted, **options)
    complete(daemon, "p/levels:20b", response_format={"type": "json_object"}, reasoning_effort="low", max_tokens=5)
    first, second = sent()
    assert first["messages"] == [user("What?") | {"images": ["AAAA"]}]
    assert (first["format"], first["options"], "think" in first) == (schema, options, False)
    assert (second["format"], second["options"], second["think"]) == ("json", {"num_predict": 5}, "low")


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"messages": [user([IMAGE])]}, "image"), ({"tools": TOOLS, "tool_choice": "required"}, "tool_choice")],
)
def test_what_ollama_would_ignore_is_refused(daemon, sent, fields, named):
    body = {"model": "p/llama3.2", "messages": [user("Hi")]} | fields
    response = http_client(daemon).post("/v1/chat/completions", json=body)
    assert (response.status_code, named in response.json()["error"]["message"], sent()) == (400, True, [])


def test_overflow_says_how_to_raise_the_context_and_that_way_works(daemon, sent):
    failure = daemon.host.generate("word " * 300)["failure"]
    assert (failure["code"], "`contextWindow`" in failure["message"]) == ("CONTEXT_WINDOW_EXCEEDED", True)
    assert daemon.host.generate("word " * 300, "sized")["text"] == "Hi"
    options = {"num_ctx": 1000, "num_predict": 77, "min_p": 0.1}
    assert [sent()[1][key] for key in ("options", "think", "keep_alive")] == [options, False, "1h"]


def test_a_discovered_context_is_never_asked_for(daemon, sent):
    for model in ("p/tuned:1b", "found/tuned:1b", "found/m:latest"):
        complete(daemon, model)
    assert ["options" in body for body in sent()] == [False] * 3


def test_the_catalog_has_the_context_in_force_and_ollamas_efforts(daemon):
    models = {model.id: model for model in daemon.client.catalog().models}
    assert {name: model.context_window for name, model in models.items() if model.context_window} == {
        "p/tuned:1b": 512,
        "found/tuned:1b": 512,
        "sized/m": 1000,
        "sized/llama3.2": ollama.LARGEST_CONTEXT,
    }
    efforts = {name: [e.id for e in model.reasoning.efforts] for name, model in models.items() if model.reasoning}
    assert (efforts["p/m"], efforts["found/levels:20b"]) == (["off", "high"], ["low", "high"])
    assert ("p/llama3.2" in efforts, "found/vectors:latest" in models, "p/m:latest" in models) == (False,) * 3


def test_a_name_needs_no_latest(daemon, sent):
    assert "found/llama3.2" not in daemon.model_ids()
    assert complete(daemon, "found/llama3.2").choices[0].message.content == "Hi"
    assert daemon.host.generate("Hello", "found", "llama3.2")["text"] == "Hi"
    assert daemon.run("ask", "-m", "found/llama3.2", "Hello").stdout == "Hi\n"
    assert [body["model"] for body in sent()] == ["llama3.2:latest"] * 3
    with pytest.raises(openai.NotFoundError):
        complete(daemon, "found/tuned")


def test_a_model_that_is_not_there_says_how_to_pull_it(daemon, running):
    failure = daemon.host.generate("Hello", model="absent")["failure"]
    assert (failure["code"], "`ollama pull absent`" in failure["message"]) == ("HTTP_404", True)
    shown = [json.loads(exchange.body) for exchange in running[1].requests if exchange.target == "/api/show"]
    assert shown == [{"model": "absent"}]  # the others have not changed
