import asyncio
import os
import random
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from tests.soak import PROVIDERS, SEED, size
from tests.soak.callers import PATHS, Caller, any_caller
from tests.support.bridge import COMMAND, eventually, route, rss_mib
from tests.support.endpoint import event
from tests.support.host import http_request, message, request

MIB = 1 << 20
COUNT_TASKS_ON_SIGUSR1 = """
import gc, signal, sys, trio
def count(*_):
    print("tasks", trio.lowlevel.current_statistics().tasks_living, file=sys.stderr, flush=True)
signal.signal(signal.SIGUSR1, count)
"""


async def test_many_streams_at_once(bridge, endpoint):
    streams, tokens = size(600, 1000), size(10, 200)
    all_open = asyncio.Event()

    async def respond(exchange):
        exchange.begin()
        if len(endpoint.requests) == streams:
            all_open.set()
        await all_open.wait()
        for number in range(tokens):
            await exchange.send(event({"content": f"{exchange.script['word']}.{number} 模型 "}))
            await asyncio.sleep(0.02)
        await exchange.finish()

    async def stream(number):
        caller = Caller(bridge.socket, ("generate", "frames", *PATHS)[number % 5])
        text = "".join(f"w{number}.{token} 模型 " for token in range(tokens))
        assert await caller.call(f"tokens=0 word=w{number}", "p/m") == ("succeeded", None, text)

    endpoint.respond = respond
    usual_limit = "import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (1024, r.getrlimit(r.RLIMIT_NOFILE)[1]))"
    bridge.configure({"p": route(endpoint.url, maxConcurrentRequests=streams)}).start(prelude=usual_limit)
    with trio.fail_after(300):
        async with trio.open_nursery() as nursery:
            for number in range(streams):
                nursery.start_soon(stream, number)
    peak = rss_mib(bridge.process.pid, "VmHWM")
    print(f"\n{streams} streams of {tokens} tokens: peak {peak:.0f} MiB")
    assert peak < 150


@pytest.mark.parametrize("idle_timeout_ms", [60_000])  # which a busy machine does not reach
async def test_memory_descriptors_and_tasks_stay_flat(bridge, endpoint, all_sources):
    _, run = all_sources(prelude=COUNT_TASKS_ON_SIGUSR1)
    chance, pid = random.Random(SEED), bridge.process.pid
    scripts = {"tokens=20": None, "tokens=30 kind=arguments": None, "fault=429": "RATE_LIMIT", "fault=500": "SERVER"}

    async def work(count):
        for _ in range(count):
            caller, script, kind = any_caller(chance, bridge.socket, run), chance.choice(list(scripts)), chance.random()
            model = f"{chance.choices(PROVIDERS, [3, 3, 3, 1])[0]}/m"
            if kind < 0.1:
                await caller.vanish("tokens=1 then=hang", model, 1, 0.003)
            elif kind < 0.2:
                assert await caller.call("", "chat/?") == ("refused", "UNKNOWN_MODEL", "")
            else:
                assert (await caller.call(script, model))[:2] == (
                    "failed" if scripts[script] else "succeeded",
                    scripts[script],
                )
            endpoint.requests.clear()

    async def level_after(calls):
        async with trio.open_nursery() as nursery:
            for _ in range(10):
                nursery.start_soon(work, calls // 10)
        await trio.sleep(1.2)  # for connections that are closing
        counted = bridge.log.count("tasks ")
        bridge.process.send_signal(signal.SIGUSR1)
        eventually(lambda: bridge.log.count("tasks ") > counted)
        return (
            round(rss_mib(pid), 1),
            len(os.listdir(f"/proc/{pid}/fd")),
            int(bridge.log.rsplit("tasks ")[-1].split()[0]),
        )

    calls = size(1500, 100_000)
    warm, last = await level_after(calls // 5), await level_after(calls * 4 // 5)
    print(f"\n(MiB, descriptors, tasks) after {calls // 5} calls {warm}, after {calls} {last}")
    # Pooled connections and DSH's spares come and go, within the ten callers' reach.
    assert (last[0] - warm[0] < 3, last[1] - warm[1] <= 20, last[2] - warm[2] <= 10) == (True, True, True)


def test_kill_and_restart_needs_no_hand(bridge, endpoint):
    chance = random.Random(SEED)
    bridge.configure({"p": route(endpoint.url)})
    for _ in range(size(5, 100)):
        with subprocess.Popen([*COMMAND, "serve"], env=bridge.env, stdout=subprocess.DEVNULL) as starting:
            time.sleep(chance.uniform(0.1, 0.3))  # some of these land while it makes its sockets
            starting.kill()
        assert bridge.start().host.generate("Hello")["finish"] == "stop"
        with bridge.host.begin("tokens=1 then=hang"):
            bridge.kill()


def test_hostile_input_is_refused_under_a_memory_cap(served):
    opening = b'{"provider":"p","model":"m","messages":['
    tool = opening + b'{"id":"1","role":"user","source":{"kind":"user"},"content":[]}],"tools":[{"name":"t",'
    tool += b'"description":"","parameters":{"a":'
    tiny = b'{"id":"1","role":"user","source":{"kind":"user"},"content":[]},'
    bodies = {
        "over 32 MiB": b" " * 40 * MIB,
        "open arrays": tool + b"[" * 30 * MIB,
        "many nests": tool + b"[" + (b"[" * 70 + b"]" * 70 + b",") * 200_000 + b"1]}}]}",
        "empty messages": opening + b"{}," * 10 * MIB,
        "tiny messages": opening + tiny * 500_000 + tiny[:-1] + b"]}",
        "stop words": opening + tiny[:-1] + b'],"stop":[' + b'"ab",' * 6 * MIB + b'"ab"]}',
        "half characters": opening + b'{"id":"' + rb"\ud83d" * 5 * MIB,
    }
    pid, seconds = served.process.pid, {}
    cap = int(rss_mib(pid, "VmSize") + 256) * MIB
    resource.prlimit(pid, resource.RLIMIT_AS, (cap, cap))
    for name, body in bodies.items():
        began = time.perf_counter()
        assert served.host.refusal(body)[0] in (400, 413), name
        seconds[name] = round(time.perf_counter() - began, 2)
    print(f"\nseconds to refuse: {seconds}; peak {rss_mib(pid, 'VmHWM'):.0f} MiB")
    assert served.host.generate("Hello")["finish"] == "stop"


@pytest.mark.parametrize(
    ("path", "field"),
    [("/generate", "messages"), ("/generate", "system"), ("/v1/chat/completions", ""), ("/v1/responses", "")],
)
def test_large_requests_take_under_twice_their_size_and_give_it_back(served, endpoint, path, field):
    count, pid, text = 12, served.process.pid, 'A line of a "long" file.\n' * 9
    copies = 60_000 if field == "system" or path == "/v1/responses" else size(20_000, 45_000)
    if field:
        body = request("", **{field: text * copies if field == "system" else [message(text)] * copies})
    elif path == "/v1/responses":
        body = {"model": "p/m", "stream": True, "instructions": text * copies, "input": "Hello"}
    else:
        body = {"model": "p/m", "stream": True, "messages": [{"role": "user", "content": text}] * copies}
    data, before, all_held = http_request(path, body, "Connection: close"), rss_mib(pid), asyncio.Event()

    async def respond(exchange):
        if len(endpoint.requests) == count:
            all_held.set()
        await all_held.wait()
        exchange.begin()
        await exchange.send(event({"content": "a"}))
        await exchange.finish()

    def call(_):
        with served.host.connect() as sock:
            sock.sendall(data)
            return sock.makefile("rb").read()

    endpoint.respond = respond
    with ThreadPoolExecutor(count) as pool:
        assert all(b'"stop"' in reply or b"response.completed" in reply for reply in pool.map(call, range(count)))
    held, peak = count * len(data) / MIB, rss_mib(pid, "VmHWM") - before
    eventually(lambda: rss_mib(pid) - before < 30)
    print(f"\n{count} requests, {held:.0f} MiB in all, took {peak:.0f} MiB more at the peak")
    assert peak < 2 * held
