import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider_bridge.protocol.failures import explained
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.sources.dsh.normalizer import Normalizer
from provider_bridge.sources.dsh.provider_info import ProviderInfo
from tests.support.decoding import decoded

STOP = {"type": "finish", "reason": {"kind": "stop"}}


def normalized(*chunks):
    reply = ReplyWriter()
    return decoded(reply, Normalizer(reply).feed, [json.dumps(chunk).encode() + b"\n" for chunk in chunks])


def call_delta(call_id, name, arguments):
    return {"type": "tool-call-delta", "index": 4, "id": call_id, "name": name, "argumentsDelta": arguments}


def call_end(call_id, name, arguments):
    block = {"type": "tool-call", "id": call_id, "name": name, "arguments": arguments}
    return {"type": "block-end", "index": 4, "block": block}


@pytest.mark.parametrize(
    "chunks",
    [
        [call_delta("c", "f", "{"), call_delta("", "", "}"), call_end("", " ", "{}")],
        [call_delta("", "", "{"), call_delta("c", "f", "}")],
        [call_delta("", None, "{ }"), call_end("c", "f", "{}")],
        [call_end("c", "f", "")],
    ],
)
def test_blank_ids_and_names_are_filled_in_from_the_rest_of_the_stream(chunks):
    reply = normalized(*chunks, STOP)
    assert reply["toolCalls"] == [{"type": "tool-call", "id": "c", "name": "f", "arguments": "{}"}]
    assert reply["finish"] == "tool-calls"


def test_a_call_that_never_gets_a_name():
    assert normalized(call_end("c", "", "{}"), STOP)["code"] == "MALFORMED_RESPONSE"
    assert normalized(call_end("c", "", "{"), STOP | {"reason": {"kind": "max-tokens"}})["finish"] == "max-tokens"


def test_what_newer_releases_add_is_dropped():
    reply = normalized(
        {"type": "progress", "text": {"percent": 3}},
        {"type": "text-delta", "index": 0, "text": "Hi", "sequence": 1},
        {"type": "block-end", "index": 0, "block": {"type": "text", "text": "Hi", "citations": []}},
        {"type": "usage", "usage": {"inputTokens": 1, "outputTokens": 2, "cacheReadTokens": None, "cost": 0.1}},
        {"type": "finish", "reason": {"kind": "stop", "why": 1}, "replayState": {"response": 1, "blocks": [2], "v": 3}},
    )
    assert (reply["text"], reply["usage"]) == ("Hi", {"inputTokens": 1, "outputTokens": 2})
    assert reply["replayState"] == {"response": 1, "blocks": [2]}


@pytest.mark.parametrize(
    ("code", "message", "expected"),
    [
        ("PI_AI_ERROR", "404: model 'm' not found", ("HTTP_404", 404)),
        ("AUTH", "400 at most 403 stop words", ("INVALID_REQUEST", 400)),
        ("QUOTA", "429 [redacted]", ("QUOTA", 429)),
        ("TRANSPORT", "Connection error.", ("TRANSPORT", None)),
        ("PI_AI_ERROR", None, ("PI_AI_ERROR", None)),  # from an older bundle
    ],
)
def test_a_failure_gets_its_code_from_dsh_or_from_its_message(code, message, expected):
    stated = {"message": message, "code": code, "providerRetryAfterMs": 1500.4, "requestId": "r-1"}
    failure = normalized({"type": "finish", "reason": {"kind": "error", "failure": stated}})["failure"]
    assert (failure["code"], failure.get("status")) == expected
    assert failure["message"].startswith(explained(expected[0]).message)
    assert failure["message"].endswith((message or "")[5:])
    assert (failure["providerRetryAfterMs"], failure["requestId"]) == (1500, "r-1")


@pytest.mark.parametrize(
    ("whole", "reasoning", "text"),
    [
        ("<think>Count.</think>\n\nFive.", "Count.", "Five."),
        ("<think>\n\n</think>\n\nFive.", "", "Five."),
        ("<think>Cut off </thi", "Cut off </thi", ""),
        ("Write <think>so</think>", "", "Write <think>so</think>"),
        (" <thi", "", " <thi"),
    ],
)
def test_leading_think_tags_become_reasoning_however_the_text_is_cut(whole, reasoning, text):
    for size in range(1, len(whole) + 1):
        reply = normalized(
            {"type": "block-start", "index": 0, "blockType": "text"},
            *({"type": "text-delta", "index": 0, "text": whole[at : at + size]} for at in range(0, len(whole), size)),
            {"type": "block-end", "index": 0, "block": {"type": "text", "text": whole}},
            STOP,
        )
        assert (reply["reasoning"], reply["text"], reply["finish"]) == (reasoning, text, "stop")


words = st.sampled_from(["", " ", "a", "<think>b", "</think>", "\ud83d", "\udce6"])
types = st.sampled_from(["text", "reasoning", "tool-call", "image"])
blocks = st.fixed_dictionaries({"type": types}, optional=dict.fromkeys(("text", "id", "name", "arguments"), words))
any_chunk = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["block-start", "block-end", "text-delta", "tool-call-delta"]),
        "index": st.integers(0, 2),
    },
    optional={"blockType": types, "block": blocks} | dict.fromkeys(("text", "id", "name"), words),
)


@settings(max_examples=300)
@given(st.lists(any_chunk, max_size=6))
def test_the_strict_reader_accepts_whatever_dsh_sends(chunks):
    assert normalized(*chunks, STOP)["code"] in (None, "MALFORMED_RESPONSE")


def test_a_bad_catalog_entry_hides_no_other():
    efforts = {"efforts": [{"id": "low", "name": "Low"}], "defaultEffort": "absent"}
    listed = [{"model": " "}, {"model": "a", "name": " ", "reasoning": efforts, "new": 1}]
    [model] = ProviderInfo("p", "", 0, listed).checked_models()
    assert (model.name, model.provider_name, model.reasoning.default_effort) == ("a", "p", None)
