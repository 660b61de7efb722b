"""Slow name resolution, compressed replies and requests that are sent twice."""

import asyncio
import gzip
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.support.bridge import route
from tests.support.endpoint import event, follow_script


def test_slow_dns_on_one_route_delays_neither_another_nor_stopping(bridge, endpoint):
    library = bridge.env["LD_PRELOAD"] = str(bridge.home / "slow_dns.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("slow_dns.c")], check=True)
    routes = {name: route(f"http://{name}.test:{endpoint.port}/v1") for name in ("slow", "quick")}
    routes["quick"]["streamIdleTimeoutMs"] = 10_000
    bridge.configure(routes).start()
    with ExitStack() as waiting:
        for _ in range(25):
            waiting.enter_context(bridge.client.stream("Hello", model="slow/m"))
        assert bridge.client.complete("Hello", model="quick/m").finish == "stop"
    assert bridge.client.complete("Hello", model="quick/m").finish == "stop"
    assert bridge.stop() == 0


def gzipped(status, body):
    async def respond(exchange):
        exchange.begin(status, {"content-encoding": "gzip"})
        await exchange.send(body)
        exchange.end()

    return respond


def test_a_gzipped_reply_is_read_though_it_was_not_asked_for(served, endpoint):
    endpoint.respond = gzipped(200, gzip.compress(event({"content": "Hi"}, "stop") + b"data: [DONE]\n\n"))
    assert served.client.complete("Hello", model="p/m").text == "Hi"
    assert endpoint.requests[0].headers["accept-encoding"] == "identity"

    endpoint.respond = gzipped(400, gzip.compress(b'{"error": {"code": "context_length_exceeded"}}'))
    assert served.host.generate("Hello")["code"] == "CONTEXT_WINDOW_EXCEEDED"

    endpoint.respond = gzipped(200, b"not gzip at all")
    assert "could not be decompressed" in served.host.generate("Hello")["failure"]["message"]


def test_a_reply_that_expands_without_bound_fails(served, endpoint):
    async def respond(exchange):
        exchange.begin(200, {"content-encoding": "gzip"})
        await exchange.send(gzip.compress(b":" + b" " * (40 << 20)))

    endpoint.respond = respond
    assert "expands to over 16 MiB" in served.host.generate("Hello")["failure"]["message"]


def test_a_request_is_sent_again_exactly_once_and_logged(served, endpoint):
    async def crash(exchange):
        await asyncio.sleep(0)
        exchange.reset()

    for response in [served.host.begin("tokens=2 pace=100") for _ in range(6)]:  # fills the pool
        served.host.finish(response)
    assert "again" not in served.log
    endpoint.respond = crash
    assert served.host.generate("Hello")["code"] == "TRANSPORT"
    assert len(endpoint.requests) - 6 == 2
    assert served.log.count(f"sending a request to 127.0.0.1:{endpoint.port} again") == 1
    endpoint.respond = follow_script
    assert served.host.generate("Hello")["finish"] == "stop"
