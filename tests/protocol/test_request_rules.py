import json
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider_bridge.protocol import raw_json
from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.requests import text_of
from provider_bridge.server.native import parse_request
from tests.support.host import message, request

PRIVATE = "my private words"
TOOL = {"name": "t", "description": "", "parameters": {}}
CALL = {"type": "tool-call", "id": "c", "name": "t", "arguments": "{}"}
FROM_TOOL = {"kind": "tool", "callId": "c"}


def at_once(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def check(body):
    return at_once(parse_request(bytearray(body if isinstance(body, bytes) else json.dumps(body).encode())))


def refusal(body):
    with pytest.raises(Refused) as caught:
        check(body)
    return caught.value


def result(*content, call_id="c"):
    return {"type": "tool-result", "toolCallId": call_id, "content": list(content)}


def with_message(role="user", **fields):
    return request("", messages=[message(PRIVATE), message(PRIVATE, role) | fields])


def depth(value):
    if isinstance(value, dict | list):
        return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (request(PRIVATE, sessionId="s"), "sessionId"),
        (request(PRIVATE, purpose=PRIVATE), "$.purpose"),
        (request(PRIVATE, temperature=2.1), "$.temperature"),
        (request(PRIVATE, maxTokens=0), "$.maxTokens"),
        (request(PRIVATE, maxTokens=True), "$.maxTokens"),
        (request(PRIVATE, stop=[""]), "$.stop[0]"),
        (request(PRIVATE, stop=["x"] * 65), "$.stop"),
        (request(PRIVATE, model=" "), "not blank - at `$.model`"),
        (request(PRIVATE, messages=[]), "$.messages"),
        (request(PRIVATE, tools=[TOOL, TOOL]), "$.tools[1].name"),
        (request(PRIVATE, tools=[TOOL | {"parameters": []}]), "$.tools[0].parameters"),
        (request(PRIVATE, tools=[TOOL | {"execute": "x"}]), "execute"),
        ({"model": "m", "messages": [message(PRIVATE)]}, "provider"),
        (with_message(content=[{"type": "image", "attachment": {}}]), "Attachments and files are not supported"),
        (with_message(content=[{"type": f"{PRIVATE} - at `$.x`"}]), "$.messages[1].content[0].type"),
        (with_message(content=[{"type": "text", "text": "", "cache": 1}]), "cache"),
        (with_message(content=[{"type": "text", "text": {"role": "system"}}]), "`str` for a block's `text`"),
        (with_message("assistant", content=[CALL | {"arguments": {}}]), "`str` for a block's `arguments`"),
        (with_message(source=FROM_TOOL, content=[result({"type": "text", "text": None})]), "`str`"),
        (json.dumps(request("x")).encode().replace(b'"x"', b'"a\nb"'), "not valid JSON"),
        (json.dumps(request("x")).encode().replace(b'"x"', rb'"\q"'), "not valid JSON"),
        (with_message(content=PRIVATE), "$.messages[1].content"),
        (with_message(source={"kind": "user", "rpcId": "r"}), "rpcId"),
        (with_message("system", source={"kind": "user"}), "$.messages[1].source"),
        (with_message(content=[CALL]), "$.messages[1].content"),
        (with_message(content=[result()]), "$.messages[1].source"),
        (with_message(source=FROM_TOOL), "exactly one tool result"),
        (with_message(source=FROM_TOOL, content=[result(), result()]), "exactly one tool result"),
        (with_message(source=FROM_TOOL, content=[result(call_id="d")]), "toolCallId"),
        (with_message("assistant", source=FROM_TOOL, content=[result()]), "$.messages[1].role"),
        (b'{"provider":', "not valid JSON"),
        (json.dumps(request("x")).encode().replace(b'"x"', b'"\xff"'), "UTF-8"),
        (json.dumps(request("x", tools=[TOOL])).encode().replace(b"{}", b'{"\xff":1}'), "UTF-8"),
    ],
)
def test_a_refusal_names_the_field_and_quotes_nothing(body, named):
    refused = refusal(body)
    assert refused.status == 400
    assert named in str(refused)
    assert PRIVATE not in str(refused)


def test_message_limit():
    assert len(check(request("", messages=[message("")] * 50_000)).messages) == 50_000
    refused = refusal(request("", messages=[message("")] * 50_001))
    assert (refused.status, "50,000" in str(refused)) == (413, True)


def test_limits_on_blocks_and_tools():
    text = {"type": "text", "text": ""}
    check(with_message(content=[text] * 10_000))
    assert "10,000 blocks" in str(refusal(with_message(content=[text] * 10_001)))
    assert "10,000 blocks" in str(refusal(with_message(source=FROM_TOOL, content=[result(*[result(text)] * 5000)])))
    assert "10000 - at `$.tools`" in str(refusal(request("", tools=[TOOL] * 10_001)))


def test_the_limit_on_values_ignores_commas_in_text():
    assert check(request("a," * 3_000_000)).model == "m"
    assert "2,000,000 JSON values" in str(refusal(request("", stop=["a"] * 2_000_000)))


@pytest.mark.parametrize("part", ["parameters", "replayState", "results"])
def test_nesting_limit_is_exact_wherever_a_request_can_nest(part):
    inner = {"type": "text", "text": ""} if part == "results" else {}
    for _ in range(70):
        inner = result(inner) if part == "results" else {"a": inner}
        body = {
            "parameters": request("", tools=[TOOL | {"parameters": inner}]),
            "replayState": with_message(source={"kind": "model", "provider": "p", "model": "m", "replayState": inner}),
            "results": with_message(source=FROM_TOOL, content=[inner]),
        }[part]
        if depth(body) <= 64:
            check(body)
        else:
            assert "limit of 64" in str(refusal(body))


def test_nesting_that_would_overflow_the_stack():
    body = json.dumps(request("", tools=[TOOL])).encode().replace(b"{}", b'{"a":' + b"[" * 1_000_000)
    assert "limit of 64" in str(refusal(body))


awkward_text = st.text('[]{}"\\a')
json_values = st.recursive(
    awkward_text | st.none(), lambda inner: st.lists(inner) | st.dictionaries(awkward_text, inner)
)


step_sizes = st.integers(1, 40)


@given(json_values, st.integers(0, 5), step_sizes)
def test_depth_is_measured_whatever_the_strings_hold(value, levels, step):
    with patch.object(raw_json, "BYTES_A_STEP", step):
        assert at_once(raw_json.nests_deeper(msgspec.Raw(json.dumps(value)), levels)) == (depth(value) > levels)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["\ud83d", "\udce6", "\\", "ud83d", "é"])).map("".join), step_sizes)
def test_half_characters_are_rejoined_or_replaced(text, step):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    with patch.object(raw_json, "BYTES_A_STEP", step):
        assert json.loads(bytes(text_of(check(request(text)).messages[0].content))) == expected


@given(st.binary(min_size=1, max_size=8), st.integers(0, 400))
def test_damaged_requests_are_refused_cleanly_or_still_valid(noise, at):
    body = json.dumps(request("hello", tools=[TOOL])).encode()
    at %= len(body)
    try:
        outcome = len(check(body[:at] + noise + body[at:]).messages)
    except Refused as refused:
        outcome = refused.status
    assert outcome in (1, 400)
