import json

from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.protocol.blocks import ToolCall
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.sequence import Sequence

CONTENTS = [("reasoning", "Think."), ("text", "Say {}."), ("tool-call", '{"a":{"b":1}}'), ("tool-call", '{"c":"}"}')]


class Recorder:
    def __init__(self):
        self.closed, self.text = [], None

    def open_block(self, block):
        assert self.text is None
        self.text = ""
        return b""

    def delta(self, text):
        self.text += text
        return b""

    def close_block(self, block, is_complete):
        assert self.text == (block.arguments if isinstance(block, ToolCall) else block.text)
        self.closed.append((block.__struct_config__.tag, self.text, is_complete))
        self.text = None
        return b""


def written(order, kind):
    """Write one character at a time, to the blocks in `order`."""
    reply, recorder = ReplyWriter(), Recorder()
    sequence, blocks, rests = Sequence(recorder), {}, [iter(content) for _, content in CONTENTS]
    for number in order:
        if number not in blocks:
            blocks[number] = block = reply.open(CONTENTS[number][0])
            if block.type == "tool-call":
                block.name = "f"
                reply.identify(block, f"c{number}")
        reply.append(blocks[number], next(rests[number]))
        sequence.feed(reply.take())
    reply.end(kind)
    sequence.feed(reply.take(), is_cut_off=kind == "max-tokens")
    assert recorder.text is None
    return recorder.closed


ORDERS = st.permutations([number for number, (_, content) in enumerate(CONTENTS) for _ in content])


@given(ORDERS)
def test_any_interleaving_comes_out_in_sequence_and_whole(order):
    closed = written(order, "stop")
    for block_type, content in CONTENTS[:2]:
        assert "".join(text for kind, text, _ in closed if kind == block_type) == content
    calls = [CONTENTS[number][1] for number in dict.fromkeys(order) if number >= 2]
    assert [text for kind, text, _ in closed if kind == "tool-call"] == calls


@given(ORDERS, st.integers(1, 30))
def test_a_cut_off_reply_keeps_its_text_and_marks_a_partial_call(order, length):
    closed = written(order[:length], "max-tokens")
    assert "".join(text for kind, text, _ in closed if kind == "text") == CONTENTS[1][1][: order[:length].count(1)]
    for kind, text, is_complete in closed:
        if kind == "tool-call" and is_complete:
            assert json.loads(text)
