"""Reading a provider's Messages stream."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider_bridge.apis.anthropic.decoder import MessagesDecoder
from provider_bridge.protocol.reply_writer import ReplyWriter
from tests.support.bridge import ROOT
from tests.support.decoding import check_damaged, decoded
from tests.support.messages import CALL, THINKING, delta, ending, event, message, start, stream, text
from tests.support.splitting import cuts, split

REDACTED = {"type": "redacted_thinking", "data": "opaque"}
OMITTED = THINKING | {"thinking": ""}
TURN = message(THINKING, text("Box 📦"), REDACTED, CALL, OMITTED, CALL | {"id": "toolu_02", "input": {}})
TURN_READ = {
    "finish": "tool-calls",
    "reasoning": THINKING["thinking"],
    "text": "Box 📦",
    "calls": [{"bin": 7}, {}],
    "thoughts": [(0, THINKING), (1, REDACTED), (2, OMITTED)],
    "usage": {"inputTokens": 9, "outputTokens": 5, "cacheReadTokens": 20, "cacheWriteTokens": 30},
}
HI = start(0, **text("")) + delta(0, type="text_delta", text="Hi")
OPEN_CALL = start(0, **CALL | {"input": {}})
SIGNED = delta(0, type="signature_delta", signature=THINKING["signature"])


def captured(server):
    return (ROOT / f"tests/data/{server}-messages.sse").read_bytes()


def counted(**usage):
    return event("message_start", message={"usage": usage})


CASES = {
    "a turn": (stream(TURN), TURN_READ),
    "a whole message in place of a stream": (json.dumps(TURN, indent=1).encode(), TURN_READ),
    "CRLF, and [DONE]": (stream(TURN).replace(b"\n", b"\r\n") + b"data: [DONE]\r\n\r\n", TURN_READ),
    "no event names": (b"\n".join(x for x in stream(TURN).split(b"\n") if not x.startswith(b"event")), TURN_READ),
    "no message_stop": (stream(TURN).removesuffix(event("message_stop")), TURN_READ),
    "llama.cpp": (
        captured("llama-server"),
        {
            "text": "Hello! I'm a helpful",
            "finish": "max-tokens",
            "usage": {"inputTokens": 32, "outputTokens": 6, "cacheReadTokens": 0},
        },
    ),
    "Ollama": (captured("ollama"), {"text": "I'd be happy to chat", "usage": {"inputTokens": 11, "outputTokens": 6}}),
    "content only in the starts": (
        start(0, **THINKING) + start(1, **text("Hi")) + start(2, **CALL) + ending(),
        {"text": "Hi", "calls": [{"bin": 7}], "thoughts": [(0, THINKING)], "finish": "tool-calls"},
    ),
    "no starts, and one index": (
        delta(0, thinking=THINKING["thinking"]) + SIGNED + delta(0, text="Hi") + ending(),
        {"text": "Hi", "thoughts": [(0, THINKING)]},
    ),
    "a late signature": (
        start(0, **THINKING | {"signature": ""})
        + event("content_block_stop", index=0)
        + start(1, **text("Hi"))
        + SIGNED
        + ending(),
        {"thoughts": [(0, THINKING)]},
    ),
    "text inside a call": (
        OPEN_CALL + delta(0, partial_json='{"a"') + delta(0, text="Hi") + delta(0, partial_json=":1}") + ending(),
        {"text": "Hi", "calls": [{"a": 1}]},
    ),
    "a server's own tool": (
        start(1, type="server_tool_use", id="s", name="web_search") + delta(1, partial_json="{}") + HI + ending(),
        {"text": "Hi", "calls": [], "finish": "stop"},
    ),
    "an unknown event and delta": (HI + event("novel", delta=7) + delta(0, citation={}) + ending(), {"text": "Hi"}),
    "a character cut in two": (
        HI + b"".join(b'data: {"index":0,"delta":{"text":"%s"}}\n\n' % x for x in (rb"\ud83d", rb"\udce6")) + ending(),
        {"text": "Hi📦"},
    ),
    "zeros at the end": (
        counted(input_tokens=9) + HI + ending(input_tokens=0, output_tokens=2),
        {"usage": {"inputTokens": 9, "outputTokens": 2}},
    ),
    "a prompt that turns out to be cached": (
        counted(input_tokens=9) + HI + ending(input_tokens=0, cache_read_input_tokens=9, output_tokens=2),
        {"usage": {"inputTokens": 0, "outputTokens": 2, "cacheReadTokens": 9}},
    ),
    "a stop sequence": (HI + ending("stop_sequence"), {"finish": "stop"}),
    "a full context": (HI + ending("model_context_window_exceeded"), {"finish": "max-tokens"}),
    "no room at all": (ending("model_context_window_exceeded"), {"code": "CONTEXT_WINDOW_EXCEEDED"}),
    "a pause": (HI + ending("pause_turn"), {"finish": "max-tokens"}),
    "a refusal": (HI + ending("refusal"), {"code": "CONTENT_FILTER"}),
    "a missed schema": (HI + ending("schema_enforcement_failed"), {"code": "SCHEMA_ENFORCEMENT_FAILED"}),
    "an unknown stop reason": (HI + ending("novel"), {"code": "MALFORMED_RESPONSE"}),
    "a call cut off": (OPEN_CALL + delta(0, partial_json='{"a') + ending("max_tokens"), {"calls": []}),
    "a call cut off unannounced": (OPEN_CALL + delta(0, partial_json='{"a') + ending(None), {"code": "STREAM_CLOSED"}),
    "arguments with no call": (HI + delta(0, partial_json="{}") + ending(), {"code": "MALFORMED_RESPONSE"}),
    "nothing said": (start(0, **text("")) + ending(), {"code": "EMPTY_RESPONSE"}),
    "overloaded": (HI + event("error", error={"type": "overloaded_error"}), {"code": "SERVER", "text": "Hi"}),
    "cut short": (HI + b'data: {"ty', {"code": "STREAM_CLOSED"}),
    "a web page": (b"<html>Log in</html>", {"code": "MALFORMED_RESPONSE"}),
}


def translate(*pieces):
    writer = ReplyWriter()
    decoder = MessagesDecoder(writer)
    reply = decoded(writer, decoder.feed, pieces, decoder.end)
    thoughts = reply["replayState"]["response"]["thinking"] if reply["replayState"] else []
    return reply | {"thoughts": [(thought["after"], thought["block"]) for thought in thoughts]}


def check(reply, expect):
    reply["calls"] = [json.loads(call["arguments"]) for call in reply["toolCalls"]]
    assert {key: reply[key] for key in ("code", *expect)} == {"code": None} | expect


@pytest.mark.parametrize("name", CASES)
def test_whole_and_byte_by_byte(name):
    body, expect = CASES[name]
    check(translate(body), expect)
    check(translate(*(bytes([byte]) for byte in body)), expect)


@settings(max_examples=200)
@given(st.sampled_from(list(CASES)), cuts)
def test_any_split_gives_the_expected_result(name, at):
    body, expect = CASES[name]
    check(translate(*split(body, at)), expect)


@settings(max_examples=400)
@given(st.sampled_from(list(CASES)), st.binary(max_size=6), st.integers(0, 3000), st.integers(0, 40), cuts)
def test_a_damaged_stream_gives_one_valid_reply_however_it_is_split(name, noise, where, removed, at):
    check_damaged(translate, CASES[name][0], noise, where, removed, at)


@given(st.binary())
def test_arbitrary_bytes_fail_cleanly(data):
    assert translate(data)["finish"] == "error"


keys = st.sampled_from(["text", "thinking", "signature", "data", "id", "name", "input", "partial_json"])
kinds = st.sampled_from(["text", "thinking", "redacted_thinking", "tool_use", "novel"])
values = st.sampled_from([None, "", " ", "a", "{", "{}", "\ud83d", "\udce6", {"a": "\ud83d"}])
parts = st.tuples(st.sampled_from(["content_block", "delta"]), st.integers(0, 1), kinds, st.dictionaries(keys, values))


@settings(max_examples=200)
@given(st.lists(parts, max_size=5))
def test_blocks_and_deltas_of_any_shape_give_a_valid_reply(parts):
    events = [{"index": index, place: {"type": kind} | fields} for place, index, kind, fields in parts]
    body = b"".join(b"data: %s\n\n" % json.dumps(fields).encode() for fields in events)
    assert translate(body, ending())["code"] in (None, "EMPTY_RESPONSE", "MALFORMED_RESPONSE")
