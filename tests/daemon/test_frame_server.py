import signal

import pytest

from provider_bridge.protocol import frames
from tests.support.bridge import route
from tests.support.framing import FrameCaller
from tests.support.host import read_reply, request


@pytest.fixture
def caller(served):
    with FrameCaller(served.host.connect()) as caller:
        yield caller


def test_a_connection_serves_one_request_after_another(caller):
    caller.greet()
    for count in (1, 2):
        caller.send(b"G", request(f"tokens={count}"))
        assert read_reply(caller.receive_stream())["text"] == " word" * count
    caller.send(b"G", request("Hello", temperature=9))
    kind, error = caller.receive()
    assert (kind, error["status"], "$.temperature" in error["error"]) == (b"E", 400, True)
    caller.send(b"P", {"providers": []})  # the link's frames mean nothing here
    assert caller.receive()[1]["code"] == "UNKNOWN_OPERATION"
    caller.send(b"S", {})
    assert caller.receive()[1]["ready"]


def test_a_version_mismatch_names_both(caller):
    caller.send(b"H", {"version": 7})
    assert "version 1, not 7" in caller.receive()[1]["error"]
    assert caller.receive() is None


def test_hello_comes_first(caller):
    caller.send(b"C", {})
    assert "hello" in caller.receive()[1]["error"]


def test_an_oversized_frame_is_refused_on_its_header(caller):
    caller.greet().socket.sendall(frames.frame(b"G", b"").replace(b"\0", b"\x03", 1))
    assert "32 MiB" in caller.receive()[1]["error"]


def test_watching_the_catalog(served, caller, endpoint):
    caller.greet().send(b"C", {"watch": True})
    before = caller.receive()[1]
    served.configure({"p": route(endpoint.url), "q": route(endpoint.url)}).process.send_signal(signal.SIGHUP)
    after = caller.receive()[1]
    assert [model["providerId"] for model in after["models"]] == ["p", "q"]
    assert after["instanceId"] == before["instanceId"]
