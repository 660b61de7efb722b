import socket

import pytest
import trio
import trio.testing

from provider_bridge.wire.pump import READ, Pump


@pytest.mark.parametrize(("streams", "held"), [(7, False), (8, True)])
async def test_tokens_are_held_only_in_a_crowd_and_briefly(nursery, mock_clock, streams, held):
    pump, arrived = Pump(), []
    pairs = [socket.socketpair() for _ in range(streams)]
    for ours, _ in pairs:
        pump.watch(ours.fileno(), READ, lambda _, ours=ours: arrived.append(ours.recv(1)))
    nursery.start_soon(pump.run)

    for _ in range(2):
        for _, theirs in pairs:
            theirs.send(b"x")
        await trio.testing.wait_all_tasks_blocked(0.01)
    assert len(arrived) == (streams if held else 2 * streams)
    mock_clock.jump(0.005)
    await trio.testing.wait_all_tasks_blocked(0.01)
    assert len(arrived) == 2 * streams
