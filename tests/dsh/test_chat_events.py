"""What the plugin sends of a Chat Completions response, read by the daemon's decoder."""

import base64
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider_bridge.apis.openai_chat.types import Choice, Delta, Event
from tests.support.bridge import ROOT
from tests.support.decoding import translate_chat
from tests.support.dsh import KEY, NODE
from tests.support.endpoint import CASES, event
from tests.support.host import check_case
from tests.support.splitting import cuts, split

STREAMS = [case for case in CASES.values() if case["status"] == 200]
STOP = event({}, "stop") + b"data: [DONE]\n\n"


@pytest.fixture(scope="module")
def sent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([NODE, ROOT / "tests/node/chat-events.mjs"], env={}, encoding="utf-8", **pipes) as node:

        def sent(*pieces):
            print(json.dumps([base64.b64encode(piece).decode() for piece in pieces]), file=node.stdin, flush=True)
            return [text.encode() for text in json.loads(node.stdout.readline())]

        sent()
        yield sent


def data(fields):
    return f"data: {json.dumps(fields)}\n\n".encode()


def outcome(reply):
    calls = [(call["name"], call["arguments"].replace(" ", "")) for call in reply["toolCalls"]]
    return [calls, *(reply[key] for key in ("finish", "text", "reasoning", "usage"))]


@settings(max_examples=300)
@given(st.sampled_from(STREAMS), cuts)
def test_any_split_gives_the_expected_result(sent, case, at):
    check_case(translate_chat(*sent(*split("".join(case["body"]).encode(), at))), case["expect"])


@settings(max_examples=500)
@given(st.sampled_from(STREAMS), st.binary(max_size=6), st.integers(0, 2000), st.integers(0, 40), cuts)
def test_a_damaged_stream_fails_or_reads_as_on_a_direct_route(sent, case, noise, where, removed, at):
    whole = "".join(case["body"]).encode()
    where %= len(whole)
    body = whole[:where] + noise + whole[where + removed :]
    reply = translate_chat(*sent(*split(body, at)))
    assert reply["finish"] == "error" or outcome(reply) in [outcome(translate_chat(each)) for each in (body, whole)]


def test_every_field_that_the_decoder_reads_is_kept(sent):
    def filled(struct, *but):
        return {name: 1 for name in struct.__struct_fields__ if name not in but}

    choice = filled(Choice, "error") | dict.fromkeys(("delta", "message"), filled(Delta))
    # The decoder takes a `message` and its `code` for an error only where there are no choices.
    good = filled(Event, "error", "message", "code") | {"choices": [choice]}
    for fields in (good, good | {"error": 1}, good | {"choices": [filled(Choice)]}, filled(Event)):
        assert json.loads(b"".join(sent(data(fields))).removeprefix(b"data:")) == fields


SAID = {"choices": [{"delta": {"content": "Hi"}}]}


@pytest.mark.parametrize(
    "body",
    [
        data({"error": {"message": f"Bad key {KEY}", "keys": {KEY: [KEY]}}}),
        data(SAID | {"error": KEY, "id": KEY, "usage": {"key": KEY}, "x_groq": {"id": KEY}}),
        data({"choices": [{"finish_reason": KEY, "native_finish_reason": KEY, "error": {"code": KEY}, "debug": KEY}]}),
        data({"choices": [{"message": {"content": KEY}}], "error": {"code": 401}}),
        data({"choices": [{"delta": {"error": KEY}, "message": KEY}]}),
        data({"choices": None, "base_resp": {"status_msg": KEY}}),
        data([SAID | {"headers": KEY}, KEY]),
        data(SAID | {"note": KEY})[:-3] + b"\n\n",
        f": {KEY}\nid: {KEY}\nevent: error\ndata: {KEY}\n\nerror: {KEY}".encode(),
        json.dumps({"msg": KEY}, indent=2).encode(),
        f"<html><title>{KEY}</title></html>".encode(),
    ],
)
@settings(max_examples=10)
@given(at=cuts)
def test_no_key_leaves_outside_the_models_output(sent, body, at):
    assert KEY[8:].encode() not in b"".join(sent(*split(body, at)))


@given(st.text(min_size=1) | st.sampled_from([KEY, "a\u2028b", '\n\ndata: {"error": 1}', "[DONE]"]))
def test_the_models_output_is_never_altered(sent, text):
    arguments = {"error": text, "url": "https://example.com/a-long-path"}
    call = {"id": "call_0123456789abcdef", "function": {"name": "a_tool_with_a_long_name", "arguments": arguments}}
    reply = translate_chat(*sent(event({"content": f"-{text}", "reasoning": text, "tool_calls": [call]}), STOP))
    [got] = reply["toolCalls"]
    assert (reply["text"], reply["reasoning"], json.loads(got["arguments"])) == (f"-{text}", text, arguments)
    assert (got["id"], got["name"]) == (call["id"], call["function"]["name"])


def test_an_event_may_span_lines_and_a_document_may_have_blank_ones(sent):
    whole = {"choices": [{"message": {"content": "Extraordinarily so."}, "finish_reason": "stop"}]}
    lines = json.dumps(whole, indent=1).splitlines()
    for body in ("".join(f"data: {line}\r" for line in lines) + "\r", "\ufeff\n\n" + "\n\n".join(lines)):
        assert translate_chat(*sent(body.encode()))["text"] == "Extraordinarily so."


LONG = json.dumps({"choices": [{"delta": {"content": "internationalization https://example.com"}}], "error": {}})
BIG_ID = {"tool_calls": [{"id": "c", "function": {"name": "f", "arguments": {"id": 1234567890123456789, "n": [0.5]}}}]}


@pytest.mark.parametrize(
    "body",
    [
        event({"content": "A"}) + f"{LONG}\n\n".encode() + event({}, "length"),
        event({"content": "A"}) + f" {LONG}\n\n".encode() + STOP,
        (f"data: {LONG}\n".encode() + STOP).replace(b"\n\n", b"\n"),
        event(BIG_ID) + STOP,
        event({"content": "A"}, "content_filter: PROHIBITED_CONTENT"),
    ],
)
def test_odd_streams_read_as_on_a_direct_route(sent, body):
    ours, direct = translate_chat(*sent(body)), translate_chat(body)
    assert (outcome(ours), ours["code"]) == (outcome(direct), direct["code"])
    assert direct["code"] in (None, "CONTENT_FILTER")
