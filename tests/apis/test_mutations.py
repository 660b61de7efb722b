"""Whatever a caller or a provider sends, the answer is whole, and is valid JSON: a reply, or an error with a code."""

import json
import random
from itertools import product

import pytest

from tests.support import providers
from tests.support.conversations import PNG_BASE64, PNG_URL, SCHEMA
from tests.support.providers import APIS, calls_to

ROUNDS = 25  # for each pair of APIs

_THINKS = [{"id": "m", "reasoningEfforts": {"off": None, "low": "low", "high": "high"}}]
_FUSSY = {"supportsDeveloperRole": False, "toolCallIdFormat": "mistral"}
ROUTES = {name: {"api": api, "models": _THINKS, "extraBody": {"metadata": {"a": "b"}}} for name, api in APIS.items()}
ROUTES["chat"]["compat"] = _FUSSY
ROUTES["messages"]["compat"] = {"supportsOutputFormat": True}

_OURS = "provider-bridge.1.e30="
_COMMON = {"temperature": 0.5, "top_p": 0.5, "metadata": {"user_id": "u"}}
_FUNCTION = {"name": "find_bin", "description": "Finds.", "parameters": SCHEMA, "strict": True}
_CALLED = {"name": "find_bin", "arguments": '{"bin":7}'}
_TEXT = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}}
REQUESTS = {
    "/v1/chat/completions": {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [_TEXT, {"type": "image_url", "image_url": {"url": PNG_URL, "detail": "low"}}]},
            {
                "role": "assistant",
                "content": "Looking.",
                "reasoning_content": "Hm.",
                "reasoning_details": [{"type": "reasoning.encrypted", "data": _OURS}],
                "tool_calls": [{"id": "c1", "type": "function", "function": _CALLED}],
            },
            {"role": "tool", "tool_call_id": "c1", "content": "Empty"},
        ],
        "tools": [{"type": "function", "function": _FUNCTION}],
        "tool_choice": "auto",
        "response_format": {"type": "json_schema", "json_schema": {"name": "bin", "schema": SCHEMA}},
        "stream_options": {"include_usage": False},
        "max_tokens": 5000,
        "reasoning_effort": "low",
        "seed": 1,
        "top_k": 5,
        "n": 1,
        "stop": [],
    },
    "/v1/responses": {
        "instructions": "Be brief.",
        "input": [
            {
                "role": "user",
                "content": [_TEXT | {"type": "input_text"}, {"type": "input_image", "image_url": PNG_URL}],
            },
            {"type": "reasoning", "id": "rs_1", "summary": [_TEXT], "encrypted_content": _OURS},
            {"type": "function_call", "call_id": "c1", "namespace": "store", **_CALLED},
            {"type": "custom_tool_call", "call_id": "c2", "name": "patch", "input": "text"},
            {"type": "function_call_output", "call_id": "c1", "output": "Empty"},
            {"type": "custom_tool_call_output", "call_id": "c2", "output": [_TEXT]},
        ],
        "tools": [
            {"type": "namespace", "name": "store", "tools": [{"type": "function", **_FUNCTION}]},
            {"type": "custom", "name": "patch", "format": {"syntax": "lark", "definition": "start: /.*/"}},
        ],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "custom", "name": "patch"}]},
        "text": {"format": {"type": "json_schema", "name": "bin", "schema": SCHEMA}},
        "reasoning": {"effort": "low", "summary": "auto"},
        "max_output_tokens": 5000,
        "include": ["reasoning.encrypted_content"],
    },
    "/v1/messages": {
        "system": [_TEXT],
        "messages": [
            {"role": "user", "content": [_IMAGE, {"type": "document", "source": {"type": "text", "data": "Bins"}}]},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm.", "signature": _OURS},
                    _TEXT,
                    {"type": "tool_use", "id": "c1", "name": "find_bin", "input": {"bin": 7}},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [_TEXT, _IMAGE]}]},
        ],
        "tools": [{"name": "find_bin", "description": "Finds.", "input_schema": SCHEMA}],
        "tool_choice": {"type": "auto"},
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "max_tokens": 5000,
        "top_k": 5,
        "stop_sequences": [],
    },
}
ODD = [
    *(
        "null",
        "true",
        "0",
        "-1",
        "1.5",
        "1e999",
        "9" * 400,
        "NaN",
        '""',
        '" "',
        '"error"',
        '"\\ud83d"',
        '"a\\r\\n\\u0000"',
    ),
    *("[]", "[null]", "[[]]", '["x"]', "[{}]", "{}", '{"type":[]}', '{"a":1e999}', '{"\\ud83d":"\\ud83d"}'),
    *("[" * depth + "]" * depth for depth in (100, 900, 20_000)),
]
_MARK = "to be replaced"


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutated(text, rng):
    """The JSON, with one value removed, or replaced by an odd one or by another of its own."""
    value = json.loads(text)
    every = list(places(value))
    (holder, key), (other, other_key) = rng.choice(every), rng.choice(every)
    replacement = rng.choice(ODD) if rng.random() < 0.8 else json.dumps(other[other_key])
    holder[key] = _MARK
    if rng.random() < 0.1:
        del holder[key]
    return json.dumps(value).replace(f'"{_MARK}"', replacement)


def check_json(text):
    if "[" * 900 not in text:  # deeper than Python reads
        json.loads(text)


def check_answer(daemon, path, body, is_relayed=False):
    response = daemon.host.send(path, body.encode())
    text = response.read().decode()
    assert "unexpected" not in daemon.log
    assert (response.status == 200) == (response.getheader("x-bridge-code") is None)
    if is_relayed and response.status == 200:
        return
    if response.getheader("content-type") == "application/json":
        check_json(text)
    for line in text.split("\n"):
        if line.startswith("data: ") and line != "data: [DONE]":
            check_json(line[6:])


def request_for(path, api, rng):
    return json.dumps(REQUESTS[path] | _COMMON | {"model": f"{api}/m", "stream": rng.random() < 0.7}, indent=1)


each_pair = pytest.mark.parametrize(("path", "api"), list(product(REQUESTS, APIS)))


@each_pair
def test_mutated_requests(daemon, provider, path, api):
    async def respond(exchange):
        sent.append(exchange.body)
        exchange.json = {"stream": b'"stream":true' in exchange.body, "model": "m"}
        await providers.respond(exchange)

    rng, sent, provider.respond = random.Random(path + api), [], respond
    assert daemon.host.send(path, request_for(path, api, rng).encode()).status == 200
    for _ in range(ROUNDS):
        check_answer(daemon, path, mutated(request_for(path, api, rng), rng))
    assert len(calls_to(provider)) > ROUNDS / 10
    for body in filter(None, sent):
        check_json(body.decode())


@each_pair
def test_mutated_replies(daemon, provider, path, api):
    async def respond(exchange):
        async def send_mutated(data):
            lines = data.decode().split("\n")
            at = rng.choice([number for number, line in enumerate(lines) if "{" in line])
            field, bracket, rest = lines[at].partition("{")
            lines[at] = field + mutated(bracket + rest, rng)
            await send("\n".join(lines[: rng.choice((at + 2, None, None))]).encode() + b"\n")

        if exchange in calls_to(provider):
            send, exchange.send = exchange.send, send_mutated
        await providers.respond(exchange)

    rng, provider.respond = random.Random(path + api), respond
    for _ in range(ROUNDS):
        check_answer(daemon, path, request_for(path, api, rng), is_relayed=api in path)
    assert len(calls_to(provider)) == ROUNDS
