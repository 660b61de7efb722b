"""The daemon beside serving from inside DSH, in turn, in one run."""

import asyncio
import operator
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import contenders, load
from benchmarks.contenders import Server
from tests.support.bridge import Bridge, route, rss_mib

SERVERS = {"baseline": contenders.baseline, "direct route": contenders.direct, "through DSH": contenders.through_dsh}
SHORT, PACED = load.generate_request("tokens=20"), load.generate_request("tokens=200 pace=10")


async def short_call(server: Server) -> float:
    await load.cpu_seconds(server, SHORT, calls=200)  # a warm-up
    return await load.cpu_seconds(server, SHORT, calls=300) * 1e3


async def long_history(server: Server) -> float:
    return await load.cpu_seconds(server, load.generate_request("tokens=20", history=1000), calls=15) * 1e3


async def burst(server: Server) -> float:
    data = load.generate_request("tokens=5000")
    await load.cpu_seconds(server, data, calls=3, together=8)  # a warm-up: Node is still compiling through two of these
    return statistics.median([await load.cpu_seconds(server, data, together=8) for _ in range(3)]) / 5000 * 1e6


async def paced(server: Server) -> float:
    return await load.cpu_seconds(server, PACED, together=32) / 200 * 1e6


async def delay(server: Server) -> float:
    delays_ms: list[float] = []
    await load.call(server, PACED, delays_ms)
    return statistics.median(delays_ms)


async def memory(server: Server) -> float:
    return rss_mib(server.pids[0], "VmHWM")  # the peak, because Node shrinks while it waits for its next turn


# measure: its name, and its targets on a direct route and through DSH, against the baseline
FIGURES = {
    short_call: ("CPU for a short call (ms)", 1 / 2, 1.3),
    long_history: ("CPU for a 2 MB history (ms)", 1 / 2.5, 1.3),
    burst: ("CPU a token, burst (µs)", 1 / 4, 1.0),
    paced: ("CPU a token, 32 paced streams (µs)", 1 / 2, 1.3),
    delay: ("delay of a token, one stream (ms)", 0.2, 0.5),
    memory: ("peak memory, daemon alone (MiB)", 1 / 4, 1 / 4),
}


def compare(rounds: int) -> None:
    """A machine's speed drifts, so each figure is taken from all three in turn before the next."""
    taken: dict[object, list[list[float]]] = {measure: [] for measure in FIGURES}
    with contenders.endpoint_url() as url:
        for _ in range(rounds):
            with ExitStack() as stack:
                servers = [stack.enter_context(start(url)) for start in SERVERS.values()]
                for measure in FIGURES:
                    taken[measure].append([asyncio.run(measure(server)) for server in servers])

    print(f"| median of {rounds} | {' | '.join(SERVERS)} |\n|---|---|---|---|")
    for measure, (name, *targets) in FIGURES.items():
        baseline, *ours = zip(*taken[measure], strict=True)
        relate, form = (operator.sub, "{:+.2f}") if measure is delay else (operator.truediv, "{:.2f}x")
        cells = [name, f"{statistics.median(baseline):.2f}"]
        for values, target in zip(ours, targets, strict=True):
            against = statistics.median(map(relate, values, baseline))
            verdict = "target" if against <= target else "MISSES"
            cells.append(f"{statistics.median(values):.2f} ({form.format(against)}; {verdict} {form.format(target)})")
        print(f"| {' | '.join(cells)} |")


def start_and_idle() -> None:
    program = Path(sys.executable).with_name("provider-bridge")
    helps, starts = [], []
    with Bridge() as bridge:
        bridge.configure({"p": route("http://127.0.0.1:1/v1", apiKeyEnv="KEY")}).set_keys(KEY="unused").start()
        for _ in range(15):
            bridge.stop()
            began = time.perf_counter()
            subprocess.run([program, "--help"], capture_output=True, check=True)
            helped = time.perf_counter()
            bridge.start()
            helps.append(helped - began)
            starts.append(time.perf_counter() - helped)
        time.sleep(1)
        before = contenders.cpu_seconds(bridge.process.pid)
        time.sleep(10)
        idle = (contenders.cpu_seconds(bridge.process.pid) - before) / 10
    print(f"\nReady after {statistics.median(starts) * 1e3:.0f} ms (target 300).", end=" ")
    print(f"`--help` in {statistics.median(helps) * 1e3:.0f} ms (target 100). Idle: {idle:.3%} of a core.")


@click.command()
@click.option("--rounds", default=9, show_default=True)
def main(rounds: int) -> None:
    compare(rounds)
    start_and_idle()


if __name__ == "__main__":
    main()
