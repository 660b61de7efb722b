"""Calls as Libre WebUI makes them: the catalog first, and a new connection for each request."""

import asyncio
import json
import re
import time

from benchmarks.contenders import MODEL, PROVIDER, Server
from tests.support.host import http_request, message, request

_CATALOG = http_request("/catalog", {}, "Connection: close")
_SEND_TIMES = re.compile(rb'(?:"content"|"text-delta"[^\n]*?"text"|"text_delta","text"):"([\d ]+)"')


def generate_request(script: str, history: int = 0, line: str = 'of a "long" file.', **fields: object) -> bytes:
    """Each message of the history is about 2 KB."""
    past = [message(f"Line {n} {line}\n" * 80, "assistant" if n % 2 else "user", id=f"m{n}") for n in range(history)]
    body = request(script, PROVIDER, MODEL, messages=[*past, message(script)], **fields)
    return http_request("/generate", json.dumps(body, ensure_ascii=False).encode(), "Connection: close")


async def call(server: Server, data: bytes, delays_ms: list[float] | None = None) -> None:
    await exchange(server.bridge.socket, _CATALOG, None)
    reply = await exchange(server.bridge.socket, data, delays_ms)
    if not re.search(rb'"kind":"(stop|tool-calls)"', reply[-2000:]):
        raise SystemExit(f"A call did not finish: {reply[-300:]!r}")


async def cpu_seconds(server: Server, data: bytes, calls: int = 1, together: int = 1) -> float:
    """For one call, averaged over `calls` rounds of `together` at once."""
    before = server.cpu_seconds()
    for _ in range(calls):
        await asyncio.gather(*(call(server, data) for _ in range(together)))
    return (server.cpu_seconds() - before) / (calls * together)


async def exchange(address: str | int, data: bytes, delays_ms: list[float] | None) -> bytes:
    """`address` is a Unix socket, or a port on 127.0.0.1. Each token is the time at which the endpoint sent it."""
    if isinstance(address, int):
        reader, writer = await asyncio.open_connection("127.0.0.1", address, limit=1 << 20)
    else:
        reader, writer = await asyncio.open_unix_connection(address, limit=1 << 20)
    writer.write(data)
    parts = []
    while part := await reader.read(1 << 20):
        parts.append(part)
        if delays_ms is not None:
            now = time.monotonic_ns()
            delays_ms += [(now - int(sent)) / 1e6 for text in _SEND_TIMES.findall(part) for sent in text.split()]
    writer.close()
    return b"".join(parts)
