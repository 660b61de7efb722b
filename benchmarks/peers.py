"""Gateways that serve a standard API from one scripted endpoint: ours, and two that are written in Rust."""

import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import contenders
from tests.support.bridge import COMMAND, ROOT, Bridge

CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
MODEL = f"{contenders.PROVIDER}/{contenders.MODEL}"

_PEERS = ROOT / ".cache/peers"
_TENSORZERO_CONFIG = """[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false
[models.m]
routing = ["u"]
[models.m.providers.u]
type = "openai"
api_base = "%s/"
model_name = "m"
api_key_location = "none"
"""
_TENSORZERO_START = """import tensorzero, time
gateway = tensorzero._start_http_gateway(
    config_file="t.toml", clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False)
print(gateway.base_url, flush=True)
time.sleep(3600)"""


class Gateway(NamedTuple):
    address: str | int  # a Unix socket, or a port on 127.0.0.1
    path: str
    model: str
    pids: list[int]
    key: str = "made-up"

    def cpu_seconds(self) -> float:
        return sum(map(contenders.cpu_seconds, self.pids))


@contextmanager
def bridge(url: str, path: str) -> Iterator[Gateway]:
    with contenders.direct(url) as server:
        yield Gateway(server.bridge.socket, path, MODEL, server.pids)


@contextmanager
def bridge_under_run(url: str, path: str) -> Iterator[Gateway]:
    with contenders.direct(url) as server, under_run(server.bridge) as (port, key, forwarder):
        yield Gateway(port, path, MODEL, [*server.pids, forwarder], key)


@contextmanager
def under_run(served: Bridge) -> Iterator[tuple[int, str, int]]:
    """The port and the token that `run` gives a command, and the id of the process that forwards its calls."""
    script = 'echo "$OPENAI_BASE_URL $OPENAI_API_KEY"; exec cat'
    with contenders.running(*COMMAND, "run", "-m", MODEL, "--", "sh", "-c", script, env=served.env) as command:
        url, key = command.stdout.readline().split()
        forwarder = subprocess.check_output(["pgrep", "-f", f"forwarder.* {command.pid} {served.socket}"])
        yield int(re.search(r":(\d+)", url)[1]), key, int(forwarder)


@contextmanager
def smg(url: str) -> Iterator[Gateway]:
    """It relays events as they are."""
    port = _free_port()
    options = (
        f"launch --backend openai --worker-urls {url.removesuffix('/v1')} --host 127.0.0.1 --port {port} "
        f"--prometheus-host 127.0.0.1 --prometheus-port {_free_port()} --policy round_robin --history-backend none "
        "--disable-health-check --disable-tokenizer-autoload --log-level warn"
    )
    with _peer([_PEERS / "smg/bin/smg", *options.split()], subprocess.DEVNULL) as process:
        time.sleep(6)  # it listens before its worker is registered
        yield Gateway(port, CHAT, "m", [process.pid])


@contextmanager
def tensorzero(url: str) -> Iterator[Gateway]:
    """It decodes each event and builds it again, as a translation does."""
    command = [_PEERS / "tensorzero/bin/python", "-c", _TENSORZERO_START]
    with _peer(command, subprocess.PIPE, _TENSORZERO_CONFIG % url) as process:
        found = next(found for line in process.stdout if (found := re.match(r"http://127.0.0.1:(\d+)(\S*)", line)))
        path = f"{found[2].rstrip('/')}/chat/completions"
        yield Gateway(int(found[1]), path, "tensorzero::model_name::m", [process.pid])


@contextmanager
def _peer(command: list[object], stdout: int, config: str = "") -> Iterator[subprocess.Popen[str]]:
    with TemporaryDirectory() as home:
        Path(home, "t.toml").write_text(config)
        env = {"HOME": home, "RUST_LOG": "error", "TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1"}
        with subprocess.Popen(command, env=env, cwd=home, stdout=stdout, stderr=subprocess.DEVNULL, text=True) as peer:
            try:
                yield peer
            finally:
                peer.kill()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
