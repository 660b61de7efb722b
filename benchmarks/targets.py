"""The headline figures: the daemon beside the baseline, in turn, in one run."""

import asyncio
import statistics
import subprocess
import sys
import time
from pathlib import Path

import click

from benchmarks import contenders, load
from benchmarks.contenders import Server
from tests.support.bridge import Bridge, route, rss_mib

DELAY = "delay of a token, one stream (ms)"
# figure: its targets on a direct route and through DSH, as a ratio to the baseline or, for the delay, a difference
TARGETS = {
    "CPU for a short call (ms)": (1 / 2, 1.3),
    "CPU for a 2 MB history (ms)": (1 / 2.5, 1.3),
    "CPU a token, burst (µs)": (1 / 4, 1.0),
    "CPU a token, 32 paced streams (µs)": (1 / 2, 1.3),
    DELAY: (0.2, 0.5),
    "memory under load, daemon alone (MiB)": (1 / 4, 1 / 4),
}
SERVERS = {"baseline": contenders.baseline, "direct route": contenders.direct, "through DSH": contenders.through_dsh}


async def measure(server: Server) -> list[float]:
    short, paced = load.generate_request("tokens=20"), load.generate_request("tokens=200 pace=10")
    await load.cpu_seconds(server, short, calls=200)
    figures = [
        await load.cpu_seconds(server, short, calls=300) * 1e3,
        await load.cpu_seconds(server, load.generate_request("tokens=20", history=1000), calls=15) * 1e3,
        statistics.median(
            [await load.cpu_seconds(server, load.generate_request("tokens=5000"), together=8) for _ in range(3)]
        )
        / 5000
        * 1e6,
        await load.cpu_seconds(server, paced, together=32) / 200 * 1e6,
    ]
    delays: list[float] = []
    await load.call(server, paced, delays)
    return [*figures, statistics.median(delays), rss_mib(server.pids[0])]


def compare(rounds: int) -> None:
    runs: dict[str, list[list[float]]] = {name: [] for name in SERVERS}
    with contenders.endpoint_url() as url:
        for _ in range(rounds):
            for name, start in SERVERS.items():
                with start(url) as server:
                    runs[name].append(asyncio.run(measure(server)))
    medians = [map(statistics.median, zip(*figures, strict=True)) for figures in runs.values()]
    print(f"| median of {rounds} | {' | '.join(SERVERS)} |\n|---|---|---|---|")
    for (figure, targets), base, *ours in zip(TARGETS.items(), *medians, strict=True):
        cells = [figure, f"{base:.2f}"]
        for value, target in zip(ours, targets, strict=True):
            against, unit = (value - base, "{:+.2f}") if figure == DELAY else (value / base, "{:.2f}x")
            verdict = "target" if against <= target else "MISSES"
            cells.append(f"{value:.2f} ({unit.format(against)}; {verdict} {unit.format(target)})")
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
@click.option("--rounds", default=5, show_default=True)
def main(rounds: int) -> None:
    compare(rounds)
    start_and_idle()


if __name__ == "__main__":
    main()
