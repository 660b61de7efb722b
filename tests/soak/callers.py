"""Callers on either door that can misbehave."""

import http.client
import io
import json
from types import SimpleNamespace

import trio

from provider_bridge.protocol import frames
from tests.support.host import http_request, read_reply


def encoded(body, door):
    if door == "http":
        return http_request("/generate", body, "Connection: close")
    return frames.HELLO_FRAME + frames.frame(frames.GENERATE, json.dumps(body).encode())


async def call(socket_path, body, door, trickle=False, stall=0):
    """The checked reply, or {"refused": code}. With `trickle`, bytes go both ways a few at a time."""
    data, received = encoded(body, door), bytearray()
    async with await trio.open_unix_socket(socket_path) as stream:
        step = 40 if trickle else len(data)
        for at in range(0, len(data), step):
            await stream.send_all(data[at : at + step])
            await trio.sleep(0.002 if trickle else 0)
        await trio.sleep(stall)
        while part := await stream.receive_some(100 if trickle else 1 << 16):
            received += part
            if door == "frames" and (outcome := _from_frames(received)):
                return outcome
    assert received, "the daemon hung up with neither a refusal nor a finish"
    return _from_http(received)


async def vanish(socket_path, body, door, sent_share, after):
    data = encoded(body, door)
    async with await trio.open_unix_socket(socket_path) as stream:
        await stream.send_all(data[: int(len(data) * sent_share)])
        await trio.sleep(after)


def _from_http(received):
    response = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(received)))
    response.begin()
    return read_reply(response.read()) if response.status == 200 else {"refused": json.load(response)["code"]}


def _from_frames(received):
    if not received.endswith((b"}", b"}\n")):
        return None
    reader, lines = frames.FrameReader(), b""
    reader.feed(received)
    while frame := reader.next():
        kind, payload = frame
        if kind == frames.ERROR:
            return {"refused": json.loads(payload)["code"]}
        lines += payload if kind == frames.CHUNKS else b""
    return read_reply(lines) if b'{"type":"finish"' in lines else None
