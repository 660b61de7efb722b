"""Callers in each inbound API, on the socket or through `run`, that can misbehave."""

import http.client
import io
import json
from contextlib import suppress
from types import SimpleNamespace
from typing import NamedTuple

import trio

from provider_bridge.protocol import frames
from tests.support.host import http_request, read_reply, request

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
# A served API gives these as HTTP errors, as it does the failure of a call that had begun.
_REFUSALS = {
    (402, "BUDGET_EXCEEDED"),
    (404, "UNKNOWN_MODEL"),
    (409, "NATIVE_PROVIDER_CHANGED"),
    (503, "NO_CAPACITY"),
}


class Outcome(NamedTuple):
    kind: str  # succeeded, failed or refused
    code: str | None = None  # which a served API's error event does not give
    text: str = ""


NO_ANSWER = Outcome("refused", "NO_ANSWER")


class Caller(NamedTuple):
    socket: str
    api: str  # generate, frames, or one of PATHS
    is_streamed: bool = True
    run: object = None  # a command under `run`, whose port to use

    async def call(self, text, model, trickle=False, stall=0):
        """With `trickle`, bytes go both ways a few at a time."""
        data, received = self._request(text, model), bytearray()
        with suppress(trio.BrokenResourceError):  # a reply that this cuts fails its checks
            async with await self._connect() as stream:
                step = 40 if trickle else len(data)
                for at in range(0, len(data), step):
                    await stream.send_all(data[at : at + step])
                    await trio.sleep(0.002 if trickle else 0)
                await trio.sleep(stall)
                while part := await stream.receive_some(100 if trickle else 1 << 16):
                    received += part
                    if self.api == "frames" and (outcome := _from_frames(received)):
                        return outcome
        return NO_ANSWER if received in (b"", frames.HELLO_FRAME) else self._from_http(received)

    async def vanish(self, text, model, sent_share, after):
        data = self._request(text, model)
        async with await self._connect() as stream:
            await stream.send_all(data[: int(len(data) * sent_share)])
            await trio.sleep(after)

    async def _connect(self):
        return await (trio.open_tcp_stream(*self.run.address) if self.run else trio.open_unix_socket(self.socket))

    def _request(self, text, model):
        if self.api in PATHS:
            history = {"input" if self.api == "responses" else "messages": [{"role": "user", "content": text}]}
            body = {"model": model, "stream": self.is_streamed, "max_tokens": 9000} | history
            token = [f"x-api-key: {self.run.token}"] if self.run else []
            return http_request(PATHS[self.api], body, "Connection: close", *token)
        body = request(text, *model.split("/"))
        if self.api == "generate":
            return http_request("/generate", body, "Connection: close")
        return frames.HELLO_FRAME + frames.frame(frames.GENERATE, json.dumps(body).encode())

    def _from_http(self, received):
        response = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(received)))
        response.begin()
        body, status = response.read(), response.status  # which fails if the body is cut
        if self.api == "generate":
            return _from_chunks(body) if status == 200 else Outcome("refused", json.loads(body)["code"])
        if status != 200:
            code = response.getheader("x-bridge-code")
            assert json.loads(body)["error"]["message"]
            if self.run and (status, code) == (503, None):  # from `run` itself
                return NO_ANSWER
            return Outcome("refused" if (status, code) in _REFUSALS else "failed", code)
        return _from_events(body) if self.is_streamed else Outcome("succeeded", text=_whole_text(json.loads(body)))


def any_caller(chance, socket, run):
    api = chance.choice(["generate", "frames", *PATHS])
    if api not in PATHS:
        return Caller(socket, api)
    return Caller(socket, api, is_streamed=chance.random() < 0.75, run=run if chance.random() < 0.3 else None)


def _whole_text(reply):
    match reply:
        case (
            {"choices": [{"message": {"content": text}}]}
            | {"output": [{"content": [{"text": text}]}]}
            | {"content": [{"text": text}]}
        ):
            return text
    return ""  # a tool call


def _from_events(body):
    assert body.endswith(b"\n\n"), "the last event is cut"
    events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith(b"data: {")]
    texts, endings = [], []
    for event in events:
        match event:
            case {"type": "response.completed" | "message_stop"} | {"choices": [{"finish_reason": str()}]}:
                endings.append("succeeded")
            case {"type": "error", "sequence_number": _}:
                pass  # Responses follows it with its last event
            case {"type": "response.failed"} | {"error": dict()}:
                endings.append("failed")
            case (
                {"choices": [{"delta": {"content": text}}]}
                | {"type": "response.output_text.delta", "delta": text}
                | {"delta": {"text": text}}
            ):
                assert not endings, "text came after the end"
                texts.append(text)
    assert len(endings) == 1, endings
    return Outcome(endings[0], text="".join(texts))


def _from_frames(received):
    if not received.endswith((b"}", b"}\n")):
        return None
    reader, lines = frames.FrameReader(), b""
    reader.feed(received)
    while frame := reader.next():
        kind, payload = frame
        if kind == frames.ERROR:
            return Outcome("refused", json.loads(payload)["code"])
        lines += payload if kind == frames.CHUNKS else b""
    return _from_chunks(lines) if b'{"type":"finish"' in lines else None


def _from_chunks(lines):
    reply = read_reply(lines)
    return Outcome("failed" if reply["code"] else "succeeded", reply["code"], reply["text"])
