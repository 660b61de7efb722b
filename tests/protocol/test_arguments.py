import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.apis.openai_chat.decoder import ChatDecoder
from provider_bridge.protocol.arguments import ArgumentsEnd
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.sequence import Sequence
from tests.protocol.test_sequence import Recorder
from tests.support.endpoint import call_delta, event

TEXT = st.text('{}[]",\\ \né')
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3))


def is_object(text):
    try:
        return isinstance(json.loads(text, strict=False), dict)
    except ValueError:
        return False


@given(st.dictionaries(TEXT, VALUES, max_size=3).map(json.dumps) | TEXT, TEXT, st.integers(1, 9))
def test_the_end_is_reached_exactly_when_the_arguments_parse(start, rest, step):
    whole, end = bytearray((start + rest).encode()), ArgumentsEnd()
    for size in range(0, len(whole) + step, step):
        assert end.is_reached(whole[:size]) == is_object(whole[:size])


@pytest.mark.parametrize("has_rival", [False, True])
def test_long_arguments_are_not_parsed_again_at_each_brace(monkeypatch, has_rival):
    parsed, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda text, **options: parsed.append(len(text)) or loads(text, **options))
    reply, recorder = ReplyWriter(), Recorder()
    decoder, sequence = ChatDecoder(reply, ["save"]), Sequence(recorder)
    pieces = ['{"text":"', *["x{a}" if has_rival else "{a}"] * 1000, '"}']
    deltas = [call_delta(pieces[0], "save", "call_1"), *map(call_delta, pieces[1:])]
    if has_rival:  # text that has to wait for the call's end
        deltas.insert(1, {"content": "Saving."})
    for data in [*map(event, deltas), event({}, "tool_calls") + b"data: [DONE]\n\n"]:
        decoder.feed(data)
        sequence.feed(reply.take())
    assert recorder.closed[0] == ("tool-call", "".join(pieces), True)
    assert sum(parsed) < 3 * len("".join(pieces))
