import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider_bridge.apis.openai_chat.types import CallFragment, Delta
from tests.support.decoding import check_damaged
from tests.support.decoding import translate_chat as translate
from tests.support.endpoint import CASES, event
from tests.support.host import check_case
from tests.support.splitting import cuts, split

STREAMS = [case for case in CASES.values() if case["status"] == 200]
STOP = event({}, "stop") + b"data: [DONE]\n\n"


def fragment(index=None, call_id=None, name=None, arguments=None):
    return event({"tool_calls": [{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}]})


@pytest.mark.parametrize("case", STREAMS, ids=lambda case: case["name"])
@settings(max_examples=15)
@given(at=cuts)
def test_any_split_gives_the_expected_result(case, at):
    check_case(translate(*split("".join(case["body"]).encode(), at)), case["expect"])


@pytest.mark.parametrize("case", STREAMS, ids=lambda case: case["name"])
def test_byte_by_byte(case):
    check_case(translate(*(bytes([byte]) for byte in "".join(case["body"]).encode())), case["expect"])


@settings(max_examples=400)
@given(st.sampled_from(STREAMS), st.binary(max_size=6), st.integers(0, 2000), st.integers(0, 40), cuts)
def test_a_damaged_stream_gives_one_valid_reply_however_it_is_split(case, noise, where, removed, at):
    check_damaged(translate, "".join(case["body"]).encode(), noise, where, removed, at)


@given(st.binary())
def test_arbitrary_bytes_fail_cleanly(data):
    assert translate(data)["finish"] == "error"


keys = st.sampled_from([*Delta.__struct_fields__, *CallFragment.__struct_fields__, "name", "arguments", "text"])
anything = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["", "a", "{", "}", "{}", "\ud83d", "\udce6"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=4),
)


@settings(max_examples=200)
@given(st.lists(st.dictionaries(keys, anything, max_size=3), max_size=4))
def test_deltas_of_any_shape_give_a_valid_reply(deltas):
    events = [b"data: %s\n\n" % json.dumps({"choices": [{"delta": delta}]}).encode() for delta in deltas]
    assert translate(*events, STOP)["code"] in (None, "EMPTY_RESPONSE", "MALFORMED_RESPONSE")


A, B = '{"a":1}', '{"b":2}'


@pytest.mark.parametrize(
    ("fragments", "calls"),
    [
        pytest.param(
            [(0, "x", "f", '{"a"'), (1, "y", "g", '{"b"'), (0, None, None, ":1}"), (1, None, None, ":2}")],
            [("f", A), ("g", B)],
            id="interleaved",
        ),
        pytest.param(
            [(None, "x", "f", '{"a"'), (None, "y", "g", B), (None, "x", None, ":1}")],
            [("f", A), ("g", B)],
            id="interleaved by id alone",
        ),
        pytest.param([(0, "x", "f", A), (1, "x", "f", B)], [("f", A), ("f", B)], id="one id for all"),
        pytest.param([(0, "x", "f", A), (0, "x", "g", B)], [("f", A), ("g", B)], id="one id and index for all"),
        pytest.param([(None, None, "f", A), (None, None, "f", A)], [("f", A), ("f", A)], id="no id or index"),
        pytest.param([(0, None, "find", ""), (0, None, "_bin", A)], [("find_bin", A)], id="name in pieces"),
        pytest.param([(0, None, "f", ""), (0, None, "g", A)], [("f", "{}"), ("g", A)], id="empty, then another"),
        pytest.param([(0, "x", "f", "{}"), (0, "x", "g", A)], [("f", "{}"), ("g", A)], id="one id, no arguments"),
        pytest.param([(0, "x", "f", A), (0, "x", "g", A)], [("f", A), ("g", A)], id="one id, same arguments"),
        pytest.param([(0, "x", "f", '{"a"'), (0, "y", "f", ":1}")], [("f", A)], id="a new id and the name each time"),
        pytest.param([(0, "x", "f", A), (0, "x", "f", " ")], [("f", f"{A} ")], id="a trailing space"),
        pytest.param([(0, "x", "f", A), (0, "x", "f", "")], [("f", A)], id="a closing header"),
        pytest.param([(0, "x", "f", A), (0, "x", "f", '{"a": 1}')], [("f", A)], id="sent again, respaced"),
        pytest.param([(0, "x", "f", ""), (0, "y", "f", "")], [("f", "{}"), ("f", "{}")], id="twice, no arguments"),
        *(
            pytest.param(
                [(0, "x", "f", ""), (0, None, None, A), (0, "x", second, ""), (0, None, None, B)],
                [("f", A), (second, B)],
                id=f"one id and index, headers first, then {second}",
            )
            for second in "fg"
        ),
        pytest.param([(0, None, "f", "{}"), (0, None, "g", "{}")], [("f", "{}"), ("g", "{}")], id="no arguments"),
        pytest.param([(0, "x", "f", '{"a"'), (0, "x", "f", ":1}")], [("f", A)], id="id and name repeated"),
        pytest.param([(0, "x", "f", '{"a"'), (0, "y", None, ":1}")], [("f", A)], id="a new id for each fragment"),
        pytest.param([(0, "x", "f", '{"a"'), (1, None, None, ":1}")], [("f", A)], id="index counts fragments"),
        pytest.param([(0, "x", None, '{"a"'), (0, None, "f", ":1}")], [("f", A)], id="late name"),
        pytest.param([(0, None, "f", '{"a"'), (0, "x", None, ":1}")], [("f", A)], id="late id"),
        pytest.param([(0, "x", "f", "{}"), (0, None, None, A)], [("f", A)], id="placeholder arguments"),
        pytest.param([(0, "x", "f", '{"a"'), (0, None, None, ":1}"), (0, "x", "f", A)], [("f", A)], id="sent again"),
        pytest.param(
            [(0, "x", "f", '{"a":'), (0, "x", "f", '{"a":'), (0, "x", "f", "1}}")],
            [("f", '{"a":{"a":1}}')],
            id="nested arguments that look repeated",
        ),
        pytest.param([(0, "x", "f", A), (1, "", "", "")], [("f", A)], id="an empty fragment"),
        pytest.param([(0, "x", "f", "{}"), (0, None, "f", "")], [("f", "{}")], id="no arguments, then the name again"),
        pytest.param([(0, "x", "f", A), (0, None, "f", ""), (0, None, None, B)], [("f", A), ("f", B)], id="one id"),
    ],
)
def test_tool_call_deviations(fragments, calls):
    reply = translate(*(fragment(*fields) for fields in fragments), STOP)
    assert [(call["name"], call["arguments"]) for call in reply["toolCalls"]] == calls
    assert len({call["id"] for call in reply["toolCalls"]}) == len(calls)


HI = b'data: {"choices":[{"delta":{"content":"Hi"}}]}'


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbf" + HI + b"\n\n" + STOP,
        b": waiting\n\nevent: ping\ndata: soon\n\nid: 1\nretry: 5\n" + HI + b"\n\n\n\ndata:\n\n" + STOP,
        HI + b"\r\r" + STOP.replace(b"\n", b"\r"),
        b'data: {"choices":\ndata: [{"delta":{"content":"Hi"}}]}\n\n' + STOP,
        HI + b"\n" + STOP.replace(b"\n\n", b"\n"),
        HI + b"\n\n" + STOP.rstrip(),
        HI + b"\n\ndata: [DONE]\n\n",
        HI + b"\n\n" + STOP + b"data: not JSON\n\n",
        HI + b"\n\n" + event({}, "") + event({}, "STOP"),
        HI + b'\n\ndata: {"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}]}\n\n',
        HI + b'\n\ndata: {"choices":[{"delta":[],"finish_reason":"stop"}]}\n\n',
        event({"content": "Hi", "tool_calls": {}, "function_call": ""}) + STOP,
        b'[{"choices":[{"message":{"content":"Hi"}}]}]',
    ],
)
@settings(max_examples=10)
@given(at=cuts)
def test_framing_deviations(body, at):
    reply = translate(*split(body, at))
    assert (reply["text"], reply["finish"]) == ("Hi", "stop")


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        (b"data: {broken}\n\n", "MALFORMED_RESPONSE"),
        (b'data: {"choices":[{"del', "STREAM_CLOSED"),
        (b'event: error\ndata: {"message":"overloaded"}\n\n', "SERVER"),
        (b'error: {"code":400,"message":"exceeds the available context size"}\n\n', "CONTEXT_WINDOW_EXCEEDED"),
        (b'data: {"error":"rate limit reached"}\n\n', "RATE_LIMIT"),
        (b'data: {"choices":[{"finish_reason":"error","error":{"code":402}}]}\n\n', "QUOTA"),
        (event({}, "insufficient_system_resource"), "SERVER"),
        (event({}, "model_context_window_exceeded"), "CONTEXT_WINDOW_EXCEEDED"),
        (event({}, "content_filter: PROHIBITED_CONTENT"), "CONTENT_FILTER"),
        (event({}, "recitation"), "RECITATION"),
        (b'data: {"object":"error","message":"bad role","code":400}\n\n', "INVALID_REQUEST"),
        (event({}, "stop") + event({}, "content_filter"), "CONTENT_FILTER"),
        (b'data: {"object":"error","message":"engine died","code":500}\n\ndata: [DONE]\n\n', "SERVER"),
        (fragment(0, "x", "f", '{"path":"/tm') + b"data: [DONE]\n\n", "STREAM_CLOSED"),
        (event({}, "you said: hello"), "MALFORMED_RESPONSE"),
        (fragment(0, "x", None, A) + STOP, "MALFORMED_RESPONSE"),
    ],
)
def test_failures_keep_the_text_before_them(tail, code):
    reply = translate(HI + b"\n\n" + tail)
    assert (reply["text"], reply["code"]) == ("Hi", code)


def test_tokens_sent_as_numbers():
    assert translate(*(event({"content": token}) for token in (0, " of ", 1, 0)), STOP)["text"] == "0 of 10"


def test_calls_that_come_only_in_a_closing_message():
    closing = {"content": "Hi", "tool_calls": [{"id": "x", "function": {"name": "f", "arguments": A}}]}
    last = json.dumps({"choices": [{"message": closing, "finish_reason": "tool_calls"}]}).encode()
    reply = translate(HI + b"\n\ndata: " + last)
    assert (reply["text"], [call["id"] for call in reply["toolCalls"]]) == ("Hi", ["x"])


@given(cuts)
def test_counts_spread_over_events_are_kept(at):
    counts = [{"prompt_tokens": 10}, {"completion_tokens": 5}, {"prompt_tokens": 0, "completion_tokens": 0}]
    body = b"".join(event({"content": "x"}, None, usage) for usage in counts) + STOP
    assert translate(*split(body, at))["usage"] == {"inputTokens": 10, "outputTokens": 5}


def test_a_web_page_is_not_a_reply():
    assert translate(b"<html>Log in</html>")["code"] == "MALFORMED_RESPONSE"


def test_a_stray_half_character_is_replaced():
    halves = [b'data: {"choices":[{"delta":{"content":"%s"}}]}\n\n' % text for text in (rb"\udce6a\ud83d", rb"b\ud83d")]
    assert translate(*halves, STOP)["text"] == "\ufffda\ufffdb\ufffd"


@pytest.mark.parametrize(
    ("reported", "counts"),
    [
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        (
            {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 14, "cache_read_input_tokens": 4},
            {"inputTokens": 9, "outputTokens": 1, "totalTokens": 14, "cacheReadTokens": 4},
        ),
        (
            {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 17, "cached_tokens": 4},
            {"inputTokens": 5, "outputTokens": 8, "totalTokens": 17, "cacheReadTokens": 4, "reasoningTokens": 7},
        ),
        (
            {"prompt_tokens": 5, "completion_tokens": 2, "completion_tokens_details": {"reasoning_tokens": 30}},
            {"inputTokens": 5, "outputTokens": 32, "reasoningTokens": 30},
        ),
        (
            {
                "prompt_tokens": 9,
                "completion_tokens": 1,
                "cache_read_input_tokens": 4,
                "cache_creation_input_tokens": 3,
            },
            {"inputTokens": 2, "outputTokens": 1, "cacheReadTokens": 4, "cacheWriteTokens": 3},
        ),
        (
            {"prompt_tokens": 5.0, "completion_tokens": 1, "total_tokens": "6", "prompt_tokens_details": None},
            {"inputTokens": 5, "outputTokens": 1},
        ),
    ],
)
def test_usage_deviations(reported, counts):
    assert translate(event({"content": "Hi"}, "stop", reported))["usage"] == counts


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("\n<think>\nIs a < b?</think>\n\n  Yes</think>", "Is a < b?", "  Yes</think>"),
        ("<think>\n\n</think>\n\nHi", "", "Hi"),
        ("<think>Cut off </thi", "Cut off </thi", ""),
        (" <thin", "", " <thin"),
        ("<thinker>", "", "<thinker>"),
        ("\n", "", "\n"),
    ],
)
@settings(max_examples=25)
@given(at=cuts)
def test_think_tags_however_the_deltas_fall(content, reasoning, text, at):
    reply = translate(*(event({"content": delta}) for delta in split(content, at)), STOP)
    assert (reply["reasoning"], reply["text"], reply["finish"]) == (reasoning, text, "stop")


def test_a_tool_call_that_was_cut_off_behind_a_gateway_is_not_run():
    last = {"choices": [{"delta": {}, "finish_reason": "tool_calls", "native_finish_reason": "MAX_TOKENS"}]}
    assert translate(fragment(0, "x", "f", '{"a"'), b"data: " + json.dumps(last).encode())["finish"] == "max-tokens"
