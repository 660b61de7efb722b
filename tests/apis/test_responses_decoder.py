"""A provider's Responses stream as chunks, with no daemon."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from provider_bridge.apis.incoming import IncomingRequest
from provider_bridge.apis.openai_responses.decoder import ResponsesDecoder
from provider_bridge.apis.openai_responses.models import list_models
from provider_bridge.apis.openai_responses.relay import ResponsesRelay
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.reply_writer import ReplyWriter
from tests.support.decoding import decoded
from tests.support.responses import REASONING, THOUGHT, encoded, events, function_call, message, response
from tests.support.splitting import cuts, split

TWO_PARTS = REASONING | {"summary": REASONING["summary"] * 2}
OUTPUT = [TWO_PARTS, message("Two 📦 bins."), function_call("f", {"a": 1}), function_call("g", {"b": "é"}, 2)]
EVENTS = events(OUTPUT)
CALLS = [("call_1", "f", {"a": 1}), ("call_2", "g", {"b": "é"})]
EXPECTED = ("tool-calls", f"{THOUGHT}\n\n{THOUGHT}", "Two 📦 bins.", CALLS)


def translate(*pieces, limit=None):
    reply = ReplyWriter()
    decoder = ResponsesDecoder(reply, limit)
    return decoded(reply, decoder.feed, pieces, decoder.end)


def gist(reply):
    calls = [(call["id"], call["name"], json.loads(call["arguments"])) for call in reply["toolCalls"]]
    return reply["finish"], reply["reasoning"], reply["text"], calls


def without(*names):
    return lambda listed: [{key: value for key, value in event.items() if key not in names} for event in listed]


def skipping(*endings):
    return lambda listed: [event for event in listed if not event["type"].endswith(endings)]


def with_new_ids(listed):
    pieces = json.dumps(listed).replace('"item_id": "', '"item_id": "@').replace('"id": "', '"id": "@').split("@")
    return json.loads("".join(f"{piece}{number}" for number, piece in enumerate(pieces[:-1])) + pieces[-1])


def as_llama_cpp(listed):
    """No indexes, a call's events are named by its `call_id`, and every item is done only at the end."""
    text = json.dumps(without("output_index", "content_index", "sequence_number")(listed))
    for number in "12":
        text = text.replace(f'"id": "fc_{number}", ', "").replace(f"fc_{number}", f"call_{number}")
    *body, last = json.loads(text)
    return [*sorted(body, key=lambda event: event["type"].endswith(".done")), last]


def with_calls_interleaved(listed):
    deltas = [event for event in listed if "arguments.delta" in event["type"]]
    before = [event for event in listed if event.get("output_index", 0) < 2 or event["type"].endswith("item.added")]
    return [*before[:-1], *deltas[::2], *deltas[1::2], before[-1]]


DIALECTS = {
    "OpenAI": list,
    "llama.cpp": as_llama_cpp,
    "no item ids": without("item_id"),
    "no ids or indexes": without("item_id", "output_index"),
    "a new id in each event": with_new_ids,
    "one index for all": lambda listed: [event | {"output_index": 0} for event in listed],
    "no deltas": skipping(".delta"),
    "nothing added": skipping(".added"),
    "nothing done": skipping(".done"),
    "only done items": skipping(".delta", ".added", "text.done", "arguments.done"),
    "only the last event": lambda listed: listed[-1:],
    "no output at the end": lambda listed: [*listed[:-1], listed[-1] | {"response": response([])}],
    "interleaved calls": with_calls_interleaved,
}
STREAMS = {name: encoded(dialect(EVENTS)) for name, dialect in DIALECTS.items()} | {
    "no event names": b"".join(b"data:%s\r\n\r\n" % json.dumps(event, ensure_ascii=False).encode() for event in EVENTS),
    "comments, and no last blank line": b": ping\n\nevent: keepalive\ndata: x\n\n" + encoded(EVENTS).rstrip(),
    "not streamed": json.dumps(response(OUTPUT), indent=1).encode(),
}


@pytest.mark.parametrize("name", STREAMS)
@settings(max_examples=10)
@given(at=cuts)
def test_any_split_of_any_dialect_gives_the_same_reply(name, at):
    reply = translate(*split(STREAMS[name], at))
    assert gist(reply) == EXPECTED
    counts = {"inputTokens": 5, "cacheReadTokens": 4, "outputTokens": 5, "reasoningTokens": 2}
    assert counts.items() <= reply["usage"].items()


def test_byte_by_byte():
    assert gist(translate(*(bytes([byte]) for byte in STREAMS["no event names"]))) == EXPECTED


@settings(max_examples=200)
@given(st.sampled_from(list(STREAMS)), st.binary(max_size=6), st.integers(0, 9000), st.integers(0, 40), cuts)
def test_a_damaged_stream_gives_one_valid_reply_however_it_is_split(name, noise, where, removed, at):
    body = STREAMS[name]
    where %= len(body)
    body = body[:where] + noise + body[where + removed :]
    whole, pieces = translate(body), translate(*split(body, at))
    assert [whole[key] for key in ("finish", "code", "text")] == [pieces[key] for key in ("finish", "code", "text")]


@given(st.integers(0, len(STREAMS["OpenAI"]) - 3))
def test_a_stream_that_stops_early_is_never_a_normal_end(length):
    assert translate(STREAMS["OpenAI"][:length])["code"] == "STREAM_CLOSED"


@given(st.binary())
def test_arbitrary_bytes_fail_cleanly(data):
    assert translate(data)["finish"] == "error"


odd = st.sampled_from([None, 0, "", "\ud83d", [], {}, {"type": "function_call"}, {"type": "message", "content": "a"}])
changes = st.dictionaries(st.sampled_from(["delta", "item", "item_id", "text", "arguments"]), odd, max_size=1)


@given(st.lists(st.tuples(st.sampled_from(EVENTS[:-1]), changes), max_size=12))
def test_events_of_any_shape_and_order_give_a_valid_reply(chosen):
    listed = [event | change for event, change in chosen]
    assert translate(encoded([*listed, EVENTS[-1]]))["code"] in (None, "MALFORMED_RESPONSE")


@pytest.mark.parametrize(
    ("status", "fields", "limit", "finish", "code"),
    [
        ("completed", {}, 6, "stop", None),
        ("completed", {}, 5, "max-tokens", None),
        ("incomplete", {"incomplete_details": {"reason": "max_output_tokens"}}, None, "max-tokens", None),
        ("incomplete", {"incomplete_details": {"reason": "content_filter"}}, None, "error", "CONTENT_FILTER"),
        ("failed", {"error": {"code": "context_length_exceeded"}}, None, "error", "CONTEXT_WINDOW_EXCEEDED"),
        ("failed", {}, None, "error", "SERVER"),
        ("completed", {"error": {"code": "rate_limit_exceeded"}}, None, "error", "RATE_LIMIT"),
    ],
)
def test_how_a_reply_ends(status, fields, limit, finish, code):
    reply = translate(encoded(events([message("Hello.")], status, **fields)), limit=limit)
    assert (reply["finish"], reply["code"], reply["usage"]["outputTokens"]) == (finish, code, 5)


def test_openrouters_cost_is_kept_when_translated_and_when_relayed():
    stream = encoded(events([message("Hello.")], usage={"input_tokens": 1, "output_tokens": 1, "cost": 0.25}))
    reply = ReplyWriter()
    ResponsesDecoder(reply, None).feed(stream)
    incoming = IncomingRequest("/v1/responses", {}, bytearray(), {"model": Raw('"p/m"'), "stream": Raw("true")})
    relay = ResponsesRelay(incoming, Model("p", "m", "m", "p"))
    relay.feed(stream)
    assert (reply.cost, relay.cost) == (0.25, 0.25)


def test_a_reply_with_no_output_fails():
    assert translate(encoded(events([])))["code"] == "EMPTY_RESPONSE"


def test_reasoning_that_comes_in_full_and_summed_up_is_shown_once():
    listed = events([REASONING, message("Hello.")])
    summary = [event for event in listed if "summary_text.delta" in event["type"]]
    in_full = [event | {"type": "response.reasoning_text.delta"} for event in summary]
    assert translate(encoded([*listed[:2], *in_full, *listed[2:]]))["reasoning"] == THOUGHT


def test_reasoning_that_is_only_an_id_is_not_sent_back():
    reply = ReplyWriter()
    output = [REASONING | {"encrypted_content": None}, message("Hello.", phase="final_answer")]
    ResponsesDecoder(reply, None).feed(encoded(events(output)))
    kept = {"type": "message", "phase": "final_answer", "status": "completed"}
    assert json.loads(bytes(reply.finish.replay_state)) == {"response": {"output": [kept]}}


def test_discovered_reasoning_models_have_their_efforts():
    expected = {
        "gpt-4.1": "",
        "gpt-oss-20b": "",
        "gpt-5-chat-latest": "",
        "o3": "low medium high",
        "gpt-5-mini": "minimal low medium high",
        "gpt-5-pro": "high",
        "gpt-5.1-codex": "low medium high",
        "openai/gpt-5.2": "none low medium high xhigh",
    }
    listing = list_models(None)
    next(listing)
    with pytest.raises(StopIteration) as end:
        listing.send(json.dumps({"data": [{"id": name} for name in expected]}).encode())
    assert {model.id: " ".join(model.reasoning_efforts.values()) for model in end.value.value} == expected
