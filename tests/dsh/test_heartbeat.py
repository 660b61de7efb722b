"""When silence on the link must not count as a frozen DSH. The test plays the plugin."""

import signal
import socket
import time

import pytest

from provider_bridge.protocol import frames
from tests.support.bridge import eventually

SILENCE = 0.5
HEARTBEAT = frames.frame(frames.HEARTBEAT, b"{}")


@pytest.fixture
def control(bridge):
    bridge.start(prelude=f"from provider_bridge.sources.dsh import source; source._SILENCE_SECONDS = {SILENCE}")
    assert bridge.services()["dsh"].code == "DSH_NOT_ATTACHED"
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(f"{bridge.socket}.up")
        control.sendall(frames.record_frame(frames.HELLO, frames.Hello(frames.VERSION, "control", "boot")))
        assert control.recv(100) == frames.HELLO_FRAME
        control.sendall(frames.frame(frames.PROVIDERS, b'{"providers":[]}'))
        eventually(lambda: bridge.services()["dsh"].state == "ready")
        yield control


def test_an_older_bundle_sends_no_heartbeat(bridge, control):
    time.sleep(3 * SILENCE)
    assert bridge.services()["dsh"].state == "ready"


def test_both_sides_were_suspended_and_the_daemon_wakes_first(bridge, control):
    control.sendall(HEARTBEAT)
    bridge.services()  # by its answer the daemon has read the heartbeat
    bridge.process.send_signal(signal.SIGSTOP)
    time.sleep(3 * SILENCE)
    bridge.process.send_signal(signal.SIGCONT)
    assert bridge.services()["dsh"].state == "ready"
    eventually(lambda: bridge.services()["dsh"].code == "DSH_UNRESPONSIVE")
