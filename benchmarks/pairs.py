"""Every served API on a route of every API."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product

from benchmarks import contenders, shapes
from benchmarks.providers import FRAGMENT_BYTES
from benchmarks.shapes import SERVED, Conversation
from benchmarks.tables import SCALES, figure, heading, repeated, row
from provider_bridge.protocol.limits import MIB
from tests.support.bridge import Bridge, route, rss_mib

CALLED = {
    "Chat": "openai-completions",
    "Responses": "openai-responses",
    "Messages": "anthropic-messages",
    "Ollama": "ollama",
}
_FRAGMENTS = 1_000_000 // FRAGMENT_BYTES
LOADS = {  # name: the conversation at a scale, and the scales
    "5,000 tokens, streamed": (lambda x: Conversation(f"tokens={5000 * x}"), SCALES),
    "5,000 tokens, whole": (lambda x: Conversation(f"tokens={5000 * x}", is_streamed=False), SCALES),
    "80 KB agent request": (shapes.agent, SCALES),
    "5 MB image (four times)": (lambda x: Conversation("tokens=20", image_bytes=5_000_000 * x), (1, 4)),
    "1 MB tool argument": (lambda x: Conversation(f"tokens={_FRAGMENTS * x} kind=arguments", tools=1), SCALES),
}
_LARGE_REQUESTS, _LARGE_BYTES = 12, 16_000_000
_SECONDS_A_FIGURE = 0.1


class Failed(Exception):
    pass


@contextmanager
def provider_url() -> Iterator[str]:
    with contenders.endpoint_url(module="benchmarks.providers") as url:
        yield url


@contextmanager
def daemon(url: str, **settings: object) -> Iterator[Bridge]:
    models = [{"id": "m", "input": ["text", "image"]}]
    urls = {name: url.removesuffix("/v1") if name in ("Messages", "Ollama") else url for name in CALLED}
    routes = {name: route(urls[name], api=api, apiKeyEnv="BENCH_KEY", models=models) for name, api in CALLED.items()}
    with Bridge() as bridge:
        yield bridge.configure(routes, **settings).set_keys(BENCH_KEY="made-up-for-the-benchmark").start()


def call(bridge: Bridge, served: str, data: bytes) -> None:
    with bridge.host.connect() as sock:
        with suppress(BrokenPipeError):  # a refusal need not wait for the body
            sock.sendall(data)
        start, end = sock.recv(12), b""
        while part := sock.recv(MIB):
            end = (end + part[-2000:])[-2000:]
    if start != b"HTTP/1.1 200" or not re.search(SERVED[served][2], end):
        raise Failed(f"{served}: {start!r} ... {end[-400:]!r}")


def cpu_ms(bridge: Bridge, served: str, called: str, talk: Conversation) -> float:
    once = partial(call, bridge, served, shapes.request(served, talk, called))
    return repeated(once, partial(contenders.cpu_seconds, bridge.process.pid), _SECONDS_A_FIGURE)


def apis() -> None:
    def cell(served: str, called: str, build, scales) -> str:
        if not _takes(served, build(1)):
            return "-"
        figures = []
        try:
            figures.extend(figure(cpu_ms(bridge, served, called, build(scale))) for scale in scales)
        except Failed as failure:
            if "The reply is over the limit" not in str(failure):  # a relay counts whole events against it
                raise
            figures.append("past the limit")
        return " / ".join(figures)

    with provider_url() as url, daemon(url) as bridge:
        heading("CPU ms for a call, usual size / ten times", *LOADS)
        for served, called in product(SERVED, CALLED):
            row(f"{served} to {called}", *(cell(served, called, *load) for load in LOADS.values()))
        talk = Conversation("tokens=20", image_bytes=50_000_000)
        slowest = max(_refusal_ms(bridge, served, talk) for served in SERVED if _takes(served, talk))
    print(f"\nA 50 MB image is past the limit on a request, and is refused within {figure(slowest)} ms.")


def _refusal_ms(bridge: Bridge, served: str, talk: Conversation) -> float:
    data = shapes.request(served, talk, "Chat")
    began = time.perf_counter()
    with bridge.host.connect() as sock:
        with suppress(BrokenPipeError):
            sock.sendall(data)
        if (status := sock.recv(12)) != b"HTTP/1.1 413":
            raise Failed(f"{served}: {status!r}")
    return (time.perf_counter() - began) * 1e3


def budgets() -> None:
    """Every budget covers every call, and none is reached."""
    limits = {"per": "month", "cost": 1e6}
    tariffs = {"Chat": {"m": {"input": 1, "output": 2}}}
    talks = {"a short call": Conversation("tokens=20")} | {name: LOADS[name][0](1) for name in list(LOADS)[:3:2]}
    heading("CPU ms for a call, Chat to Chat / Messages to Chat", *talks)
    with provider_url() as url:
        for count in (0, 3, 30):
            listed = [limits | {"model": "*" * (number + 1)} for number in range(count)]
            with daemon(url, budgets=listed, tariffs=tariffs) as bridge:
                for served in ("Chat", "Messages") * 100:  # a warm-up
                    call(bridge, served, shapes.request(served, talks["a short call"], "Chat"))
                cells = (
                    " / ".join(f"{cpu_ms(bridge, served, 'Chat', talk):.2f}" for served in ("Chat", "Messages"))
                    for talk in talks.values()
                )
                row(f"{count} budgets", *cells)


def memory() -> None:
    """The provider answers only once it has all the requests. Each cell has a new daemon, since a peak never falls."""
    script = f"tokens=20 together={_LARGE_REQUESTS}"
    columns = {f"history to {name}": (name, lambda n: Conversation(script, tools=1, turns=n)) for name in CALLED} | {
        "instructions and tools to Ollama": ("Ollama", lambda n: Conversation(script, instructions=30 * n, tools=n)),
        "image to Ollama": ("Ollama", lambda n: Conversation(script, image_bytes=1000 * n)),
    }

    def cell(served: str, called: str, build) -> str:
        if not _takes(served, build(1)):
            return "-"
        count = 1000 * _LARGE_BYTES // len(shapes.request(served, build(1000), called))
        data = shapes.request(served, build(count), called)
        with daemon(url) as bridge, ThreadPoolExecutor(_LARGE_REQUESTS) as pool:
            call(bridge, served, shapes.request(served, shapes.agent(1), called))
            before = rss_mib(pid := bridge.process.pid)
            list(pool.map(partial(call, bridge, served), [data] * _LARGE_REQUESTS))
            time.sleep(1.2)  # memory goes back a second after the last large request
            peak, kept = (rss_mib(pid, field) - before for field in ("VmHWM", "VmRSS"))
        return f"{peak * MIB / (len(data) * _LARGE_REQUESTS):.2f}x, {kept:.0f}"

    heading("a dozen 16 MB requests: peak over their size, and MiB kept", *columns)
    with provider_url() as url:
        for served in SERVED:
            row(served, *(cell(served, *column) for column in columns.values()))


def _takes(served: str, talk: Conversation) -> bool:
    """`/generate` always streams, and takes no images."""
    return SERVED[served][0] != "/generate" or (talk.is_streamed and not talk.image_bytes)
