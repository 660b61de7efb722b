"""Calls whose Chat Completions response the plugin takes from DSH's adapter, in one real DSH."""

import asyncio
import gzip
import json

import pytest

from tests.support.bridge import ROOT, Bridge, eventually
from tests.support.conversations import LibreWebUi
from tests.support.dsh import DEEPSEEK, FLASH, KEY, STREAM_WRAPPER, Dsh, gateway
from tests.support.endpoint import CASES, WORD, Endpoint, call_delta, event, follow_script
from tests.support.host import check_case

FETCH_WRAPPER = ROOT / "tests/node/fetch-wrapper.mjs"
IDLE_MS = 1500
DONE = b"data: [DONE]\n\n"
# Writes all that the plugin sends for a call to a file in the scratch home.
RECORD_THE_LINK = """
import pathlib
from provider_bridge.sources.dsh.stream import DshStream
decode, record = DshStream.decode, open(pathlib.Path.home() / "link", "ab", 0)
DshStream.decode = lambda self, data: (record.write(data[:100_000]), decode(self, data))
"""

both_adapters = pytest.mark.parametrize("target", [(DEEPSEEK, FLASH), ("a", "m")], ids=["deepseek", "pi-ai"])


@pytest.fixture(scope="module")
def running():
    with Endpoint() as endpoint, Bridge() as bridge, Dsh(bridge, endpoint.url) as dsh:
        timeout = {"streamIdleTimeoutMs": IDLE_MS}
        models = [{"id": "m", "reasoningEfforts": {"low": "low"}, "contextWindow": 100_000}]
        dsh.set_settings({"a": gateway(endpoint.url, models=models, **timeout)}, **{"llm-deepseek": timeout})
        bridge.start(prelude=RECORD_THE_LINK)
        plugins = [{"id": file.stem, "name": file.as_uri()} for file in (STREAM_WRAPPER, FETCH_WRAPPER)]
        dsh.add_bundle().start(*dsh.patch({"insert": plugins}))
        eventually(lambda: len(bridge.model_ids()) == 3, 30)
        yield bridge, endpoint
        assert "provider-bridge" not in dsh.log
        assert "unexpected" not in bridge.log
        assert dsh.process.poll() is None


@pytest.fixture
def call(running, target):
    def call(text="Hello", respond=follow_script):
        bridge, endpoint = running
        endpoint.respond = respond
        return bridge.host.generate(text, *target)

    return call


def sending(*parts, status=200, headers=None, pause=0, then=None):
    async def respond(exchange):
        exchange.begin(status, headers)
        for part in parts:
            await exchange.send(part)
            await asyncio.sleep(pause)
        await then(exchange) if then else exchange.end()

    return respond


@both_adapters
@pytest.mark.parametrize("split", ["", " split=bytes"])
@pytest.mark.parametrize("name", CASES)
def test_every_stream_case(call, name, split):
    check_case(call(f"case={name}{split}"), CASES[name]["expect"])


@both_adapters
@pytest.mark.parametrize("name", ["parallel-tool-calls-all-index-zero", "bad-key-as-400"])
def test_a_compressed_response(call, name):
    case = CASES[name]
    body, headers = gzip.compress("".join(case["body"]).encode()), case["headers"] | {"content-encoding": "gzip"}
    check_case(call(respond=sending(body, status=case["status"], headers=headers)), case["expect"])


@both_adapters
@pytest.mark.parametrize(
    ("body", "code", "shown"),
    [
        ('data: {"error": {"message": "Insufficient Balance for KEY"}}\n\n', "QUOTA", "Balance for [redacted]"),
        ("event: error\ndata: Invalid API key KEY\n\n", "AUTH", "Invalid API key [redacted]"),
        ('{"base_resp": {"status_msg": "Invalid API key KEY"}}', "AUTH", "Invalid API key [redacted]"),
        (': KEY\n\ndata: {"id": "KEY", "choices": [{"finish_reason": "KEY"}]}\n\n', "MALFORMED_RESPONSE", ""),
    ],
)
def test_an_error_with_status_200_arrives_and_its_key_stays_in_dsh(running, call, body, code, shown):
    failure = call(respond=sending(body.replace("KEY", KEY).encode()))["failure"]
    assert (failure["code"], failure["message"].endswith(shown)) == (code, True)
    link = (running[0].home / "link").read_bytes()
    assert (b"[redacted]" in link, KEY.encode() in link) == (True, False)


@both_adapters
def test_dshs_idle_timeout_counts_silence_and_not_the_whole_reply(running, call):
    # Neither adapter reads this as output, so its own timer runs out.
    thought = event({"content": [], "thinking": "unread"})
    reply = call(respond=sending(*[thought] * 8, event({"content": "Done"}, "stop"), pause=IDLE_MS / 6000))
    assert (reply["finish"], reply["text"]) == ("stop", "Done")
    reply = call("tokens=1 then=hang")
    assert (reply["code"], reply["text"]) == ("TIMEOUT", WORD)
    assert running[1].requests[-1].closed.wait(5)


@both_adapters
def test_silence_before_the_response_times_out_too(running, call):
    assert call("fault=hang")["code"] == "TIMEOUT"
    assert running[1].requests[-1].closed.wait(5)


@both_adapters
def test_a_broken_connection_fails_only_a_reply_with_no_finish_reason(call):
    async def reset(exchange):
        exchange.reset()

    assert call(respond=sending(event({"content": "The"}), pause=0.1, then=reset))["code"] == "TRANSPORT"
    assert call(respond=sending(event({"content": "The"}, "stop"), pause=0.1, then=reset))["finish"] == "stop"


@both_adapters
def test_a_line_that_never_ends_is_cut_off(running, call):
    assert "over the limit of 16 MiB" in call("tokens=1 then=endless")["failure"]["message"]
    assert running[1].requests[-1].closed.wait(5)


@both_adapters
def test_a_body_that_stays_open_after_done_holds_up_nothing(running, call):
    reply = call(respond=sending(event({"content": "Hi"}, "stop"), DONE, then=lambda exchange: exchange.hang()))
    assert (reply["finish"], reply["text"]) == ("stop", "Hi")
    assert running[1].requests[-1].closed.wait(5)


@both_adapters
def test_a_connection_whose_body_ends_late_is_used_again(running, call):
    for _ in range(3):
        call(respond=sending(event({"content": "Hi"}, "stop"), DONE, pause=0.02))
    assert not any(exchange.closed.wait(0.1) for exchange in running[1].requests[-3:])


@both_adapters
def test_a_plugin_that_wraps_the_stream_decides_the_reply(call):
    assert call("wrap tokens=2")["text"] == WORD.upper() * 2
    assert call("tokens=2")["text"] == WORD * 2
    assert call("wrap case=in-band-error-after-200")["finish"] == "error"
    assert call("wrap case=bad-key-as-400")["code"] == "AUTH"


@both_adapters
def test_a_plugin_that_wraps_fetch_mixes_up_no_calls_and_sees_no_failure(running, call):
    call("install-a-queue tokens=1")
    requests = running[1].requests
    count = len(requests)
    assert call("queued tokens=1 word=mine")["text"] == " mine"
    assert [exchange.script["word"] for exchange in requests[count:]] == ["theirs", "mine"]
    name = "parallel-tool-calls-all-index-zero"
    check_case(call(f"case={name}"), CASES[name]["expect"])


@both_adapters
@pytest.mark.parametrize(("status", "code"), [("401 未授权", "AUTH"), ("200 成功", None)])
def test_any_status_line(call, target, status, code):
    reply = call(respond=sending(event({"content": "Hi"}, "stop"), status=status))
    assert (reply["code"], bool(reply["replayState"])) == (code, not code and target[0] != DEEPSEEK)


def test_pi_ai_still_finds_an_overflow_that_shows_only_in_the_usage(running):
    bridge, endpoint = running
    usage = {"prompt_tokens": 100_001, "completion_tokens": 1}
    endpoint.respond = sending(event({"content": "Hi"}), event({}, "stop", usage), DONE)
    assert bridge.host.generate("Hello", "a")["code"] == "CONTEXT_WINDOW_EXCEEDED"


@pytest.mark.parametrize(
    ("deltas", "returned"),
    [
        *(
            ([{field: "Hm."}, {"content": "Yes."}], {"content": "Yes.", field: "Hm."})
            for field in ("reasoning_content", "reasoning", "reasoning_text")
        ),
        ([{"reasoning": "Hm.", "content": "Yes."}], {"content": "Yes.", "reasoning": "Hm."}),
        ([{"content": "<think>Hm.</think>Yes."}], {"content": "Yes."}),
        ([{"reasoning": "Hm."}, {"content": "Yes."}, call_delta("{}", "find_bin", "c0")], {"content": "Yes."}),
    ],
)
def test_reasoning_goes_back_to_pi_ais_provider_in_its_own_field_or_not_at_all(running, deltas, returned):
    bridge, endpoint = running
    last = event(call_delta("{}", "find_bin", "c1"), "tool_calls", {"prompt_tokens": 9, "completion_tokens": 3})
    endpoint.respond = sending(*map(event, deltas), last, DONE)
    conversation = LibreWebUi(bridge)
    conversation.say("Find it.")
    turn = conversation.send("a/m")
    assert (turn.reasoning, turn.text) == ("Hm.", "Yes.")
    for each in turn.calls:
        conversation.give_result(each, "Shelf 1")
    conversation.send("a/m")
    said = endpoint.requests[-1].json["messages"][1]
    assert [json.loads(each["function"]["arguments"]) for each in said.pop("tool_calls")] == [{}] * len(turn.calls)
    assert said == {"role": "assistant"} | returned


def test_signatures_go_back_with_their_calls_after_a_reply_that_outlasts_the_idle_timeout(running):
    bridge, endpoint = running
    details = [{"type": "reasoning.encrypted", "id": f"c{index}", "data": f"signed-{index}"} for index in range(2)]

    def fragment(index, **function):
        return {"tool_calls": [{"index": index, "id": f"c{index}", "function": function}]}

    deltas = [{"reasoning": "Hm. "}] * 20
    for index in range(2):
        deltas += [fragment(index, name="find_bin", arguments=text) for text in ('{"bin":', "1", "1", "1", "}")]
        deltas.append({"reasoning_details": [details[index]]})
    last = event({}, "tool_calls", {"prompt_tokens": 9, "completion_tokens": 3})
    endpoint.respond = sending(*map(event, deltas), last, DONE, pause=IDLE_MS / 15_000)
    conversation = LibreWebUi(bridge)
    conversation.say("Find both.")
    for each in conversation.send("a/m").calls:
        conversation.give_result(each, "Shelf 1")
    endpoint.respond = follow_script
    conversation.send("a/m")
    said = endpoint.requests[-1].json["messages"][1]
    assert (said["reasoning"], said["reasoning_details"]) == ("Hm. " * 20, details)
    assert [json.loads(each["function"]["arguments"]) for each in said["tool_calls"]] == [{"bin": 111}] * 2


def test_the_ledger_gets_the_cost_that_the_provider_reports(running):
    bridge, endpoint = running
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "cost": 0.012345678901}
    endpoint.respond = sending(event({"content": "Hi"}, "stop", usage), DONE)
    bridge.host.generate("Hello", "a")
    eventually(lambda: "0.01234" in bridge.run("usage", "--json").stdout)
