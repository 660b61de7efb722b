import json
import signal
import time

import pytest

from provider_bridge import CallFailed, Refused
from tests.support.bridge import eventually, route, settled
from tests.support.endpoint import event
from tests.support.host import http_request, request

MIB = 1 << 20


def join_queue(bridge, text):
    """Send a call that has to wait, and return its connection once it does."""
    waiting = bridge.log.count("is queued")
    sock = bridge.host.connect()
    sock.sendall(http_request("/generate", request(text), "Connection: close"))
    eventually(lambda: bridge.log.count("is queued") > waiting)
    return sock


@pytest.fixture
def narrow(bridge, endpoint):
    """The provider p runs one call at a time, and q many."""
    return bridge.configure({"p": route(endpoint.url, maxConcurrentRequests=1), "q": route(endpoint.url)}, trace=True)


@pytest.mark.parametrize("script", ["fault=hang", "tokens=1 then=hang", "tokens=1 then=flood"])
def test_a_caller_that_leaves_closes_the_providers_connection(served, endpoint, script):
    with served.client.stream(script, model="p/m"):
        [exchange] = eventually(lambda: endpoint.requests)
    assert exchange.closed.wait(5)
    eventually(lambda: "p/m cancelled" in served.log)


def test_calls_wait_in_order_and_one_that_leaves_is_never_sent(narrow, endpoint):
    running = narrow.start().host.begin("fault=hang")
    waiting = [join_queue(narrow, f"tokens={number}") for number in (1, 2, 3, 4)]
    waiting.pop(1).close()

    assert narrow.host.generate("tokens=9", "q")["finish"] == "stop"
    assert narrow.host.catalog()["models"]
    assert narrow.client.health().ready

    running.close()
    for sock in waiting:
        with sock:
            assert b'"stop"' in sock.makefile("rb").read()
    assert [exchange.script.get("tokens") for exchange in endpoint.requests] == [None, "9", "1", "3", "4"]


def test_the_queue_holds_256(narrow):
    running = narrow.start().host.begin("fault=hang")
    waiting = [narrow.host.connect() for _ in range(256)]
    for sock in waiting:
        sock.sendall(http_request("/generate", request("Hello")))
    eventually(lambda: narrow.log.count("is queued") == 256)
    response = narrow.host.send("/generate", request("Hello"))
    assert (response.status, response.getheader("retry-after")) == (503, "1")
    assert "256" in json.load(response)["error"]
    running.close()
    for sock in waiting:
        with sock:
            assert sock.recv(12) == b"HTTP/1.1 200"


def test_back_pressure_reaches_the_provider_and_loses_nothing(narrow, endpoint):
    served = narrow.start(limits={"BACKLOG_BYTES": MIB})

    async def respond(exchange):
        exchange.begin()
        for number in range(1000):
            await exchange.send(event({"content": f"{number} "}) + b": %s\n\n" % (b"." * 60_000))
            await exchange.send(event({"reasoning": "x" * 10_000}))
        await exchange.finish()

    endpoint.respond = respond
    response = served.host.begin("Hello")
    [exchange] = eventually(lambda: endpoint.requests)
    assert settled(lambda: exchange.bytes_sent) < 50_000_000  # of 70 MB; the kernel's buffers hold some
    assert served.host.finish(response)["text"] == "".join(f"{number} " for number in range(1000))


def test_peers_that_make_no_progress_are_dropped(narrow, endpoint):
    narrow.start(limits={"STALL_SECONDS": 0.5, "BACKLOG_BYTES": MIB})
    reader = narrow.host.begin("tokens=1 then=flood")
    with narrow.host.connect() as sender:
        sender.sendall(http_request("/generate", request("Hello"))[:-5])
        assert sender.recv(1) == b""
    assert eventually(lambda: endpoint.requests)[0].closed.wait(10)
    assert narrow.host.finish(reader)["code"] == "READER_STALLED"


def test_replies_that_finish_while_the_daemon_is_suspended_are_delivered(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url, streamIdleTimeoutMs=1000)}).start()
    responses = [bridge.host.begin("tokens=2 pace=300 word=a") for _ in range(8)]
    eventually(lambda: len(endpoint.requests) == 8)
    bridge.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    bridge.process.send_signal(signal.SIGCONT)
    assert [bridge.host.finish(response)["finish"] for response in responses] == ["stop"] * 8


@pytest.mark.parametrize(
    ("script", "limits", "named"),
    [
        ("tokens=1 then=endless", {}, "An event from the provider is over the limit of 16 MiB"),
        ("tokens=1 then=flood", {}, "A block of the reply is over the limit of 16 MiB"),
        ("tokens=1 then=flood", {"REPLY_BYTES": 2 * MIB}, "The reply is over the limit of 2 MiB"),
    ],
)
def test_reply_limits(narrow, endpoint, script, limits, named):
    reply = narrow.start(limits=limits).host.generate(script)
    assert (reply["code"], named in reply["failure"]["message"]) == ("NATIVE_PROVIDER_STREAM_FAILED", True)
    assert endpoint.requests[0].closed.wait(5)


def test_the_chunk_limit_counts_encoded_bytes(served, endpoint):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(event({"content": text}), times=10)
        await exchange.finish()

    endpoint.respond = respond
    text = "x" * (MIB + MIB // 2)
    assert served.client.complete("Hello", model="p/m").text == text * 10
    text = "\n" * MIB
    with pytest.raises(CallFailed, match="A chunk of the reply is over the limit of 16 MiB"):
        served.client.complete("Hello", model="p/m")


def test_the_cap_on_request_bytes_held_at_once(narrow):
    narrow.start(limits={"HELD_REQUEST_BYTES": 3 * MIB})
    large = "x" * 2 * MIB
    running = narrow.host.begin(f"{large} fault=hang")
    assert narrow.host.refusal(request(large, "q"))[:2] == (503, "NO_CAPACITY")
    with pytest.raises(Refused, match="limit of 3 MiB"):
        narrow.client.complete(large, model="q/m")
    assert "for this provider" in narrow.host.refusal(request("x" * (MIB // 2)))[2]
    assert narrow.host.generate("x" * (MIB // 2), "q")["finish"] == "stop"
    assert narrow.host.catalog()["models"]
    running.close()
    eventually(lambda: "cancelled" in narrow.log)
    assert narrow.host.generate(large, "q")["finish"] == "stop"


def test_a_request_of_nearly_32_mib(served, endpoint):
    served.client.complete("x" * (32 * MIB - 500), model="p/m")
    assert len(endpoint.requests[0].json["messages"][0]["content"]) == 32 * MIB - 500


def test_stopping_lets_calls_finish_and_a_second_signal_ends_the_rest(narrow):
    narrow.start()
    finishing, endless = narrow.host.begin("tokens=10 pace=50", "q"), narrow.host.begin("tokens=1 then=hang")
    with join_queue(narrow, "Hello") as waiting:
        narrow.process.terminate()
        assert waiting.recv(12) == b"HTTP/1.1 503"
    assert narrow.host.refusal(request("Hello", "q"))[:2] == (503, "CORDIS_UNAVAILABLE")
    assert narrow.host.finish(finishing)["finish"] == "stop"
    assert narrow.stop() == 0
    assert narrow.host.finish(endless)["code"] == "TRANSPORT"


def count_values(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count_values, children))


@pytest.mark.parametrize("count", [10_500, 7_000])
def test_the_http_catalog_is_trimmed_to_what_the_host_accepts(bridge, endpoint, count):
    details = {"reasoningEfforts": {"low": "low", "high": "high", "max": "max"}} if count < 10_000 else {}
    models = [{"id": f"m{number}"} | details for number in range(count)]
    bridge.configure({"big": route(endpoint.url, models=models), "p": route(endpoint.url)}).start()
    catalog = bridge.host.catalog()
    assert len(catalog["models"]) == 10_000 or 99_980 < count_values(catalog) <= 100_000
    assert catalog["models"][-1]["providerId"] == "p"
    assert "trimmed" in bridge.services()["provider:big"].detail
    assert len(bridge.model_ids()) == count + 1


def test_a_reload_right_after_start_is_not_lost(bridge, endpoint):
    watcher_starts_late = (
        "import trio; from provider_bridge.settings.reload import LiveSettings as Live; watch = Live.watch\n"
        "async def late(*arguments, **named): await trio.sleep(0.3); await watch(*arguments, **named)\n"
        "Live.watch = late"
    )
    bridge.start(prelude=watcher_starts_late).configure({"p": route(endpoint.url)})
    bridge.process.send_signal(signal.SIGHUP)
    assert eventually(bridge.model_ids) == ["p/m"]
