"""A scripted OpenAI-compatible endpoint on loopback. `python -m tests.support.endpoint` prints its URL and serves.

The last script in a request's body says what to do:

    tokens=N [pace=MS] [word=W]    N text deltas; paced ones hold their send time unless a word is given
    tokens=N kind=K                K is reasoning, unicode, or arguments (of one tool call)
    tokens=N then=F                instead of finishing: hang, reset, flood, or endless (one line that never ends)
    fault=F                        before any response: hang, reset, or a status such as 500
    case=NAME [split=bytes]        replay a case from tests/data/stream_cases.json
    tool=NAME                      call that tool; once a tool result is last, repeat the result

A test can instead set `endpoint.respond` to a function like `follow_script`.
"""

import asyncio
import json
import re
import socket
import ssl
import struct
import sys
import threading
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_CASE_FILES = [Path(__file__).parents[1] / "data" / name for name in ("stream_cases.json", "errors_and_usage.json")]
CASES = {case["name"]: case for file in _CASE_FILES for case in json.loads(file.read_bytes())}
WORD = " word"
UNICODE_WORD = "模型📦"
PROMPT_TOKENS = 9

_EVENT = (
    'data: {"id":"chatcmpl-0123456789abcdef","object":"chat.completion.chunk",'
    '"created":1790000000,"model":"m","system_fingerprint":"fp_0123456789",'
    '"choices":[{"index":0,"delta":%s,"logprobs":null,"finish_reason":%s}]%s}\n\n'
)
_SCRIPT = re.compile(rb"\w+=[\w-]+( \w+=[\w-]+)*")


def event(delta, finish=None, usage=None):
    counts = f',"usage":{json.dumps(usage)}' if usage else ""
    return (
        _EVENT % (json.dumps(delta, ensure_ascii=False, separators=(",", ":")), json.dumps(finish), counts)
    ).encode()


def call_delta(arguments, name=None, call_id=None):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return {"tool_calls": [{"index": 0, "function": function} | ({"id": call_id} if call_id else {})]}


class Exchange:
    """One request, and the means to answer it."""

    def __init__(self, head, body, reader, writer):
        first, *fields = head.decode("latin-1").strip().split("\r\n")
        self.method, self.target, _ = first.split()
        self.headers = {name.lower(): value.strip() for name, _, value in (field.partition(":") for field in fields)}
        self.body = body
        self.port = writer.get_extra_info("peername")[1]  # tells connections apart
        self.bytes_sent = 0
        self.closed = threading.Event()  # set when the bridge hangs up on it
        self._reader, self._writer = reader, writer

    @cached_property
    def json(self):
        return json.loads(self.body)

    @cached_property
    def script(self):
        start = max(self.body.rfind(opening) for opening in (b"tokens=", b"fault=", b"case=", b"tool="))
        found = _SCRIPT.match(self.body, start) if start >= 0 else None
        return dict(pair.split("=") for pair in found[0].decode().split()) if found else {"tokens": "3"}

    def begin(self, status=200, headers=None):
        fields = {"content-type": "text/event-stream", "transfer-encoding": "chunked"} | (headers or {})
        lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
        self._writer.write("\r\n".join(lines).encode())

    async def send(self, data, times=1):
        await self.send_framed(b"%x\r\n%s\r\n" % (len(data), data) * times)
        self.bytes_sent += len(data) * times

    async def send_framed(self, chunks):
        self._writer.write(chunks)
        await self._writer.drain()

    async def finish(self, reason="stop", tokens=1):
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": tokens}
        last = event({}, reason, usage) + b"data: [DONE]\n\n"
        self._writer.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(last), last))

    def end(self):
        self._writer.write(b"0\r\n\r\n")

    async def reply(self, status, document, headers=None):
        self.begin(status, {"content-type": "application/json"} | (headers or {}))
        await self.send(json.dumps(document).encode())
        self.end()

    async def say(self, text):
        await self._answer({"content": text}, "stop")

    async def call_tool(self, name, arguments):
        await self._answer(call_delta(json.dumps(arguments), name, f"call_{len(self.body)}"), "tool_calls")

    async def _answer(self, delta, reason):
        if self.json.get("stream"):
            self.begin()
            await self.send(event(delta))
            await self.finish(reason)
        else:
            choice = {"index": 0, "message": {"role": "assistant"} | delta, "finish_reason": reason}
            await self.reply(
                200, {"choices": [choice], "usage": {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": 1}}
            )

    async def hang(self):
        await self._reader.read()
        raise ConnectionResetError

    def close(self):
        self._writer.close()

    def reset(self):
        self._writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._writer.transport.abort()


async def follow_script(exchange):
    if exchange.method == "GET":
        await exchange.reply(200, {"data": [{"id": "m"}, {"id": "found", "context_length": 4096}]})
        return
    script = exchange.script
    if "case" in script:
        await _replay(exchange, CASES[script["case"]], bytewise="split" in script)
    elif "tool" in script:
        last = exchange.json["messages"][-1]
        if last["role"] == "tool":
            await exchange.say(f"The tool said: {last['content']}")
        else:
            await exchange.call_tool(script["tool"], {"bin": 7})
    elif "fault" in script:
        await _fault(exchange, script["fault"])
    else:
        await _send_tokens(exchange, script)


async def _send_tokens(exchange, script):
    count, kind = int(script["tokens"]), script.get("kind")
    word = UNICODE_WORD if kind == "unicode" else f" {script['word']}" if "word" in script else WORD

    def token(text):
        if kind == "arguments":
            return event(call_delta(text))
        return event({"reasoning_content" if kind == "reasoning" else "content": text})

    exchange.begin()
    if kind == "arguments":
        await exchange.send(event(call_delta('{"text":"', "save", "call_1")))
    if "pace" in script:
        for _ in range(count):
            await asyncio.sleep(int(script["pace"]) / 1000)
            await exchange.send(token(word if "word" in script else f"{time.monotonic_ns()} "))
    else:
        await exchange.send(token(word), times=count)
    if "then" in script:
        await _fault(exchange, script["then"])
        return
    if kind == "arguments":
        await exchange.send(token('"}'))
    await exchange.finish("tool_calls" if kind == "arguments" else "stop", count)


async def _fault(exchange, fault):
    if fault == "hang":
        await exchange.hang()
    elif fault == "reset":
        await asyncio.sleep(0)
        exchange.reset()
    elif fault in ("flood", "endless"):
        piece = event({"content": WORD * 20}) if fault == "flood" else b"data: " + b"x" * 330
        while True:
            await exchange.send(piece, times=200)
            await asyncio.sleep(0)
    else:
        await exchange.reply(int(fault), {"error": {"message": f"scripted failure; you sent {exchange.headers}"}})


async def _replay(exchange, case, bytewise):
    exchange.begin(case["status"], case["headers"])
    parts = [part.encode() for part in case["body"]]
    for part in [bytes([byte]) for byte in b"".join(parts)] if bytewise else parts:
        await exchange.send(part)
        await asyncio.sleep(0 if bytewise else 0.002)
    exchange.end()


class Endpoint:
    """Serves from a thread of its own while the `with` block lasts. `requests` has every Exchange so far."""

    def __init__(self, tls=None, record=True):
        self.respond = follow_script
        self.requests = []
        self._tls, self._record = tls, record
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.port = self._socket.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/v1"
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self.run, daemon=True)

    def __enter__(self):
        self._loop = self._runner.get_loop()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(5)

    def run(self):
        with self._runner:
            self._runner.run(self._listen())

    async def _listen(self):
        server = await asyncio.start_server(self._serve, sock=self._socket, ssl=self._tls, backlog=4096, limit=1 << 20)
        await self._stop.wait()
        server.close()

    async def _serve(self, reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        exchange = None
        with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: *(\d+)", head)
                exchange = Exchange(head, await reader.readexactly(int(length[1]) if length else 0), reader, writer)
                if self._record:
                    self.requests.append(exchange)
                await self.respond(exchange)
        writer.close()
        if exchange:
            exchange.closed.set()


if __name__ == "__main__":
    context = None
    if sys.argv[1:]:  # a file with a key and its certificate
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[1])
    endpoint = Endpoint(context, record=False)
    print(endpoint.url, flush=True)
    endpoint.run()
