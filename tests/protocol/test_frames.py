import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.protocol import frames
from provider_bridge.protocol.failures import Refused
from tests.support.bridge import ROOT
from tests.support.splitting import cuts, split

SAMPLES = json.loads((ROOT / "tests/data/frames.json").read_bytes())


def read_all(pieces):
    reader, found = frames.FrameReader(), []
    for piece in pieces:
        reader.feed(piece)
        while frame := reader.next():
            found.append(frame)
    return found


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["kind"])
def test_shared_samples(sample):
    kind, payload, data = sample["kind"].encode(), sample["text"].encode(), bytes.fromhex(sample["hex"])
    assert frames.frame(kind, payload) == data
    assert read_all([data]) == [(kind, payload)]


@given(st.lists(st.tuples(st.binary(min_size=1, max_size=1), st.binary(max_size=300))), cuts)
def test_any_split_gives_the_same_frames(sent, at):
    assert read_all(split(b"".join(frames.frame(*frame) for frame in sent), at)) == sent


@given(st.binary(), cuts)
def test_arbitrary_bytes_give_frames_or_a_refusal(data, at):
    def outcome(pieces):
        try:
            return read_all(pieces)
        except Refused as refusal:
            return refusal.status

    whole = outcome([data])
    assert outcome(split(data, at)) == whole
    assert whole == 413 or data.startswith(b"".join(frames.frame(kind, bytes(payload)) for kind, payload in whole))
