"""What crosses the forwarder, seen from both ends: the test itself listens on the daemon's socket."""

import http.client
import json
import os
import random
import socket
import sys
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.run.gate import Gate, Rejected


@pytest.fixture
def daemon(bridge):
    os.makedirs(os.path.dirname(bridge.socket), 0o700)
    with socket.create_server(bridge.socket, family=socket.AF_UNIX) as listener:
        os.chmod(bridge.socket, 0o600)
        listener.settimeout(20)
        yield listener


@pytest.fixture
def running(bridge, daemon, start):
    launch = (
        "import sys; from provider_bridge.run.launch import launch; launch(sys.argv[2:], sys.argv[1], None, 'café')"
    )
    return start(sys.executable, "-c", launch, bridge.socket)


def head(*fields, target="/v1/models", method="GET"):
    return "\r\n".join([f"{method} {target} HTTP/1.1", *fields, "", ""]).encode()


def accept(daemon):
    sock, _ = daemon.accept()
    sock.settimeout(20)
    return sock


def rejection(caller):
    response = http.client.HTTPResponse(caller)
    response.begin()
    return response.status, json.load(response)["error"]


def test_credentials_are_removed_and_the_app_is_named(running, daemon):
    with running.connect() as caller:
        caller.sendall(head(f"Authorization: Bearer {running.token}", "X-Api-Key: sk-real", "Anthropic-Beta: a,b"))
        with accept(daemon) as served:
            assert served.recv(999) == head("anthropic-beta: a,b", "x-bridge-app: café")
            served.sendall(b"any bytes")
            assert caller.recv(999) == b"any bytes"
            caller.sendall(head(f"x-api-key: {running.token}", "X-Bridge-App: mine", target="/v1/messages?beta=true"))
            assert served.recv(999) == head("x-bridge-app: mine", target="/v1/messages?beta=true")

            caller.sendall(head())  # the token is needed on every request, not only a connection's first
            assert rejection(caller)[0] == 401
            assert served.recv(999) == b""


def test_messages_is_served_without_v1_too():
    passed = Gate(b"token", b"").feed(head("x-api-key: token", method="POST", target="/messages?beta=true"))
    assert passed.startswith(b"POST /v1/messages?beta=true ")


@pytest.mark.parametrize(
    ("framing", "body"), [("content-length: 2", b"{}"), ("transfer-encoding: chunked", b"1\r\n{\r\n0\r\n\r\n")]
)
def test_an_offer_of_http_2_is_passed_over(framing, body):
    offer = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c")  # Java's HttpClient makes it on every connection
    sent = head(*offer, "x-api-key: token", framing, method="POST") + body
    expected = head("connection: Upgrade, HTTP2-Settings", framing, method="POST") + body
    for cut in range(len(sent)):
        gate = Gate(b"token", b"")
        assert gate.feed(sent[:cut]) + gate.feed(sent[cut:] + sent * 2) == expected * 3
    with pytest.raises(Rejected, match="401"):
        gate.feed(head(*offer))


def test_what_is_rejected_never_reaches_the_daemon(running, daemon):
    token = f"x-api-key: {running.token}"
    for request, status in [
        (head(), 401),
        (head("Authorization: Bearer "), 401),
        (head(token[:-1]), 401),
        (head(token + "0"), 401),
        (head("content-length: 3000000", method="POST") + bytes(3_000_000), 401),
        (head(token, target="/generate"), 404),
        (head(token, target="/health"), 404),
        (head(token, "connection: upgrade", "upgrade: websocket"), 400),
        (head(token, "x: " + "x" * 200_000), 431),
        (b"\0\0\0\x0dH" + b'{"version":1}', 400),
    ]:
        with running.connect() as caller:
            caller.sendall(request)
            assert rejection(caller)[0] == status, request[:80]
    daemon.setblocking(False)
    with pytest.raises(BlockingIOError):
        daemon.accept()


def test_a_stopped_daemon_is_a_503_that_says_so(running, daemon):
    daemon.close()
    with running.connect() as caller:
        caller.sendall(head(f"x-api-key: {running.token}"))
        status, error = rejection(caller)
    assert (status, "provider-bridge serve" in error["message"]) == (503, True)


def send_until_blocked(sock, data):
    sock.settimeout(0.5)
    sent = 0
    with suppress(TimeoutError):
        while sent < len(data):
            sent += sock.send(memoryview(data)[sent:])
    sock.settimeout(20)
    return sent


@pytest.mark.parametrize("direction", ["request", "response"])
def test_a_side_that_does_not_read_holds_the_other_back_and_loses_nothing(running, daemon, direction):
    data = random.Random(1).randbytes(1 << 20) * 48
    with running.connect() as caller:
        caller.sendall(head(f"x-api-key: {running.token}", f"content-length: {len(data)}", method="POST"))
        with accept(daemon) as served:
            served.recv(999)
            sender, receiver = (caller, served) if direction == "request" else (served, caller)
            sent = send_until_blocked(sender, data)
            assert sent < len(data) / 2
            rest = threading.Thread(target=sender.sendall, args=[data[sent:]])
            rest.start()
            with receiver.makefile("rb") as reader:
                assert reader.read(len(data)) == data
            rest.join()


def test_closing_either_side_closes_the_other(running, daemon):
    request = head(f"x-api-key: {running.token}")
    with running.connect() as caller:
        caller.sendall(request)
        with accept(daemon) as served:
            served.recv(999)
            send_until_blocked(served, bytes(48 << 20))
            caller.close()
            with pytest.raises(ConnectionError):
                served.sendall(bytes(48 << 20))
    with running.connect() as caller:
        caller.sendall(request)
        with accept(daemon) as served:
            served.sendall(b"last words")  # with the request unread, as when the daemon refuses a large one
        with caller.makefile("rb") as reader:
            assert reader.read() == b"last words"


def unchunked(data):
    body = b""
    while size := int(data[: (end := data.index(b"\r\n"))], 16):
        body, data = body + data[end + 2 : end + 2 + size], data[end + 4 + size :]
    return body, data.removeprefix(b"0\r\n\r\n")


@given(st.binary(min_size=1, max_size=60), st.integers(1, 200))
def test_bodies_pass_unchanged_however_they_are_split(body, size):
    body += head("x-api-key: t")  # only looks like a request
    sized, chunked = f"content-length: {len(body)}", "transfer-encoding: chunked"
    sent = head("x-api-key: t", chunked, method="POST") + b"%x\r\n%s\r\n0\r\ntrailer: x\r\n\r\n" % (len(body), body)
    sent += head("x-api-key: t", sized, method="POST") + body
    gate = Gate(b"t", b"")
    passed = b"".join(gate.feed(sent[at : at + size]) for at in range(0, len(sent), size))
    first, second = unchunked(passed.removeprefix(head(chunked, method="POST")))
    assert (first, second) == (body, head(sized, method="POST") + body)
    with pytest.raises(Rejected):
        gate.feed(head())
