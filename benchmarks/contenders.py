"""The processes that are measured, each serving the same model from the same scripted endpoint."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.bridge import ROOT, Bridge, eventually, route
from tests.support.dsh import DEEPSEEK, KEY, NODE, dsh_variables

PROVIDER, MODEL = DEEPSEEK, "m"


class Server(NamedTuple):
    bridge: Bridge
    pids: list[int]  # every process between the socket and the endpoint; the daemon, if any, is first

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.pids))


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)  # Linux's clock for a whole process: all threads, in nanoseconds


@contextmanager
def running(*command: object, env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, env=env, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def endpoint_url(*arguments: object, module: str = "tests.support.endpoint") -> Iterator[str]:
    with running(sys.executable, "-m", module, *arguments) as process:
        yield process.stdout.readline().strip()


@contextmanager
def dsh_host(mode: str, bridge: Bridge, url: str) -> Iterator[subprocess.Popen[str]]:
    env = bridge.env | dsh_variables(bridge.home / ".dsh", url) | {"BENCH_KEY": KEY}
    with running(NODE, ROOT / "benchmarks/dsh-host.mjs", mode, bridge.socket, url, env=env) as process:
        yield process


@contextmanager
def baseline(url: str, **variables: str) -> Iterator[Server]:
    with Bridge() as bridge:
        bridge.env |= variables
        os.makedirs(os.path.dirname(bridge.socket), 0o700)
        with dsh_host("baseline", bridge, url) as node:
            eventually(lambda: os.path.exists(bridge.socket))
            yield Server(bridge, [node.pid])


@contextmanager
def direct(url: str, **variables: str) -> Iterator[Server]:
    with Bridge() as bridge:
        bridge.env |= variables
        bridge.configure({PROVIDER: route(url, apiKeyEnv="BENCH_KEY")}).set_keys(BENCH_KEY=KEY).start()
        yield Server(bridge, [bridge.process.pid])


@contextmanager
def through_dsh(url: str, **variables: str) -> Iterator[Server]:
    with Bridge() as bridge:
        bridge.env |= variables
        with dsh_host("plugin", bridge.start(), url) as node:
            eventually(bridge.model_ids)
            yield Server(bridge, [bridge.process.pid, node.pid])
