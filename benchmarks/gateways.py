"""The daemon beside SMG and TensorZero, in turn, in one run. Each call has a connection of its own."""

import asyncio
import json
import operator
import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import contenders, load, peers
from benchmarks.peers import CHAT, MESSAGES, Gateway
from tests.support.bridge import rss_mib
from tests.support.host import http_request


def request(gateway: Gateway, script: str, history: int = 0) -> bytes:
    """Valid as Chat Completions and as Messages. Each message of the history is about 2.4 KB."""
    roles = ("user", "assistant")
    past = [{"role": roles[n % 2], "content": f'Line {n} of a "long" file.\n' * 80} for n in range(history)]
    fields = {"model": gateway.model, "stream": True, "max_tokens": 9000}
    body = json.dumps(fields | {"messages": [*past, {"role": "user", "content": script}]}).encode()
    return http_request(gateway.path, body, f"Authorization: Bearer {gateway.key}", "Connection: close")


async def call(gateway: Gateway, data: bytes, delays_ms: list[float] | None = None) -> None:
    reply = await load.exchange(gateway.address, data, delays_ms)
    if not reply.startswith(b"HTTP/1.1 200") or not re.search(rb"\[DONE]|message_stop", reply[-200:]):
        raise SystemExit(f"{gateway.path} failed: {reply[:30]!r} ... {reply[-300:]!r}")


async def cpu_seconds(gateway: Gateway, data: bytes, calls: int = 1, together: int = 1) -> float:
    """For one call, averaged over `calls` rounds of `together` at once."""
    before = gateway.cpu_seconds()
    for _ in range(calls):
        await asyncio.gather(*(call(gateway, data) for _ in range(together)))
    return (gateway.cpu_seconds() - before) / (calls * together)


async def short_call(gateway: Gateway) -> float:
    data = request(gateway, "tokens=20")
    await cpu_seconds(gateway, data, calls=200)  # a warm-up
    return await cpu_seconds(gateway, data, calls=300) * 1e3


async def long_history(gateway: Gateway) -> float:
    return await cpu_seconds(gateway, request(gateway, "tokens=20", history=1000), calls=15) * 1e3


async def burst(gateway: Gateway) -> float:
    data = request(gateway, "tokens=5000")
    return statistics.median([await cpu_seconds(gateway, data, together=8) for _ in range(3)]) / 5000 * 1e6


async def paced(gateway: Gateway) -> float:
    return await cpu_seconds(gateway, request(gateway, "tokens=200 pace=10"), together=32) / 200 * 1e6


async def memory(gateway: Gateway) -> float:
    return sum(rss_mib(pid, "VmHWM") for pid in gateway.pids)


async def delay(gateway: Gateway) -> float:
    delays_ms: list[float] = []
    await call(gateway, request(gateway, "tokens=100 pace=10"), delays_ms)
    return statistics.median(delays_ms)


# measure: its name, and its targets against SMG and against TensorZero
FIGURES = {
    short_call: ("CPU for a short call (ms)", 0.9, 0.75),
    long_history: ("CPU for a 2.4 MB history (ms)", 0.15, 0.33),
    burst: ("CPU a token, burst (µs)", 0.2, 0.125),
    paced: ("CPU a token, 32 paced streams (µs)", 0.9, 0.8),
    memory: ("peak memory (MiB)", 0.5, 0.5),
    delay: ("delay of a token, one stream (ms)", None, None),
}
COMPARISONS = [("SMG", peers.smg, "relayed Chat", CHAT), ("TensorZero", peers.tensorzero, "Messages to Chat", MESSAGES)]


def compare(url: str, number: int, rounds: int) -> None:
    """A machine's speed drifts, so each figure is taken from all three in turn before the next."""
    peer_name, peer, our_name, path = COMPARISONS[number]
    taken: dict[object, list[list[float]]] = {measure: [] for measure in FIGURES}
    for _ in range(rounds):
        with ExitStack() as stack:
            starts = (peer(url), peers.bridge(url, path), peers.bridge_under_run(url, path))
            gateways = [stack.enter_context(start) for start in starts]
            for measure in FIGURES:
                taken[measure].append([asyncio.run(measure(gateway)) for gateway in gateways])

    print(f"\n| median of {rounds} | {peer_name} | {our_name} | the same under `run` |\n|---|---|---|---|")
    for measure, (name, *targets) in FIGURES.items():
        theirs, ours, under_run = zip(*taken[measure], strict=True)
        if (target := targets[number]) is None:
            added = statistics.median(map(operator.sub, under_run, ours))
            notes = ("", f" ({added:+.2f}; {'target' if added <= 0.2 else 'MISSES'} +0.20)")
        else:
            ratio, with_run = (statistics.median(map(operator.truediv, own, theirs)) for own in (ours, under_run))
            notes = (f" ({ratio:.2f}x; {'target' if ratio <= target else 'MISSES'} {target}x)", f" ({with_run:.2f}x)")
        cells = (f"{statistics.median(own):.2f}{note}" for own, note in zip((ours, under_run), notes, strict=True))
        print(f"| {name} | {statistics.median(theirs):.2f} | {' | '.join(cells)} |", flush=True)


def start_under_run(url: str) -> None:
    program = Path(sys.executable).with_name("provider-bridge")
    with contenders.direct(url) as server:
        seconds = []
        for _ in range(15):
            began = time.time()
            command = [program, "run", "-m", peers.MODEL, "--", "date", "+%s.%N"]
            seconds.append(float(subprocess.check_output(command, env=server.bridge.env)) - began)
    print(f"\n`run` starts its command after {statistics.median(seconds) * 1e3:.0f} ms (target 150).")


@click.command()
@click.option("--rounds", default=5, show_default=True)
def main(rounds: int) -> None:
    with contenders.endpoint_url() as url:
        for number in range(len(COMPARISONS)):
            compare(url, number, rounds)
        start_under_run(url)


if __name__ == "__main__":
    main()
