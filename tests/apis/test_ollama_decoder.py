import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider_bridge.apis.ollama.decoder import OllamaDecoder
from provider_bridge.protocol import limits
from provider_bridge.protocol.reply_writer import ReplyWriter
from tests.support.decoding import check_damaged, decoded
from tests.support.ollama import call, line
from tests.support.splitting import cuts, split

HI, STOP = line(content="Hi"), line("stop")
CACHED = b'{"done":true,"prompt_eval_count":12,"prompt_eval_cached_count":5,"eval_count":3}\n'
CASES = {
    "text": (HI + line(content=" 模型📦") + STOP, {"text": "Hi 模型📦", "finish": "stop"}),
    "thinking": (line(thinking="Hm") + HI + STOP, {"reasoning": "Hm", "text": "Hi"}),
    "think tags": (line(content="<thi") + line(content="nk>Hm</think>") + HI + STOP, {"reasoning": "Hm", "text": "Hi"}),
    "one object": (line("stop", content="Hi").rstrip(), {"text": "Hi", "finish": "stop"}),
    "blank lines and CRLF": ((b"\n" + HI + b"\n" + STOP).replace(b"\n", b"\r\n"), {"text": "Hi", "finish": "stop"}),
    "half a character": (b'{"message":{"content":"a\\ud83d"}}\n' + STOP, {"text": "a\ufffd"}),
    "cached tokens": (HI + CACHED, {"usage": {"inputTokens": 7, "outputTokens": 3, "cacheReadTokens": 5}}),
    "cut off": (line(thinking="Hm") + line("length"), {"finish": "max-tokens"}),
    "a call": (call("f", {"a": "é"}, id="x") + STOP, {"finish": "tool-calls", "text": ""}),
    "a call with no name": (call("", {}) + STOP, {"code": "MALFORMED_RESPONSE"}),
    "nothing said": (STOP, {"code": "EMPTY_RESPONSE", "usage": {"inputTokens": 9, "outputTokens": 2}}),
    "only loaded": (line("load"), {"code": "EMPTY_RESPONSE"}),
    "no end": (HI, {"code": "STREAM_CLOSED", "text": "Hi"}),
    "half a line": (HI + STOP[:20], {"code": "STREAM_CLOSED"}),
    "an unknown end": (HI + line("unload"), {"code": "STREAM_CLOSED"}),
    "an error": (HI + b'{"error":"the runner has stopped"}\n' + STOP, {"code": "SERVER", "text": "Hi"}),
    "overflow": (b'{"error":"the input length exceeds the context length"}', {"code": "CONTEXT_WINDOW_EXCEEDED"}),
    "after the end": (HI + STOP + HI + b"{broken\n", {"text": "Hi", "finish": "stop"}),
    "a web page": (b"<html>Log in</html>", {"code": "MALFORMED_RESPONSE"}),
}


def translate(*pieces):
    reply = ReplyWriter()
    decoder = OllamaDecoder(reply)
    return decoded(reply, decoder.feed, pieces, decoder.end)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=10)
@given(at=cuts | st.just(range(400)))
def test_any_split_gives_the_expected_result(name, at):
    body, expected = CASES[name]
    reply = translate(*split(body, at))
    assert {key: reply[key] for key in expected} == expected


def test_calls_stay_apart_whatever_their_ids_and_indexes():
    calls = translate(call("f", {"b": 1, "a": "é"}, id="x"), call("f", None, id="x"), call("g", {}), STOP)["toolCalls"]
    assert [(c["name"], c["arguments"]) for c in calls] == [("f", '{"b":1,"a":"é"}'), ("f", "{}"), ("g", "{}")]
    assert (calls[0]["id"], len({c["id"] for c in calls})) == ("x", 3)


@settings(max_examples=300)
@given(st.sampled_from(list(CASES)), st.binary(max_size=6), st.integers(0, 2000), st.integers(0, 40), cuts)
def test_a_damaged_stream_gives_one_valid_reply_however_it_is_split(name, noise, where, removed, at):
    check_damaged(translate, CASES[name][0], noise, where, removed, at)


@given(st.binary())
def test_arbitrary_bytes_fail_cleanly(data):
    assert translate(data)["finish"] == "error"


keys = st.sampled_from(["content", "thinking", "tool_calls", "function", "name", "arguments", "id"])
anything = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["", "a", "{", "<think>", "\ud83d", "\udce6"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=4),
)


@given(st.lists(st.dictionaries(keys, anything, max_size=3), max_size=4))
def test_messages_of_any_shape_give_a_valid_reply(messages):
    lines = [json.dumps({"message": message}).encode() + b"\n" for message in messages]
    assert translate(*lines, STOP)["code"] in (None, "EMPTY_RESPONSE", "MALFORMED_RESPONSE")


def test_a_line_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 1000)
    assert "over the limit" in translate(*[b"x" * 400] * 3)["failure"]["message"]
