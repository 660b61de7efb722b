"""How long the commands take, with a usual number of models and with many."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks import contenders
from benchmarks.tables import figure, heading, repeated, row
from tests.support.bridge import Bridge, eventually, route
from tests.support.dsh import ADAPTER_PLUGIN, DrivenHost, Dsh, gateway
from tests.support.endpoint import Endpoint, follow_script

_PROGRAM = Path(sys.executable).with_name("provider-bridge")
_LISTED = (400, 4000)  # OpenRouter lists about 400 models
_WRITTEN = (1000, 10_000)


def _run(bridge: Bridge, *arguments: str) -> None:
    subprocess.run([_PROGRAM, *arguments], env=bridge.env, input=b"", capture_output=True, check=True)


def _models(count: int) -> list[dict[str, object]]:
    return [{"id": f"model-{number}", "contextWindow": 8192} for number in range(count)]


def _print_columns(columns: list[dict[str, float]]) -> None:
    for name in columns[0]:
        row(name, *(figure(column[name]) for column in columns))


def _time_commands(count: int) -> dict[str, float]:
    async def respond(exchange):
        await (exchange.reply(200, {"data": _models(count)}) if exchange.method == "GET" else follow_script(exchange))

    def start() -> None:
        if bridge.process:
            bridge.kill()
        bridge.start().client.health()

    def add() -> None:
        bridge.configure(routes, model=default)
        _run(bridge, "add", "another", "--url", endpoint.url, "--no-key")

    with Endpoint(record=False) as endpoint, Bridge() as bridge:
        endpoint.respond = respond
        routes, default = {"p": route(endpoint.url, models=[], discover=True)}, {"route": "p", "model": "model-1"}
        bridge.configure(routes, model=default)
        run = partial(partial, _run, bridge)
        timed = {
            "Python itself": partial(subprocess.run, [sys.executable, "-c", ""], env=bridge.env),
            "`--help` (target 100)": run("--help"),
            "`serve`, until it answers (target 300)": start,
            "`run -m MODEL -- true` (target 150)": run("run", "-m", "p/model-1", "--", "true"),
            "`run -- true` (target 150)": run("run", "--", "true"),
            "`ask`": run("ask", "Hello"),
            "`models`": run("models"),
            "`add`": add,
        }
        return {name: repeated(once, seconds=1) for name, once in timed.items()}


def commands() -> None:
    heading("ms, with a provider that lists", *(f"{count:,} models" for count in _LISTED))
    _print_columns([_time_commands(count) for count in _LISTED])


def _time_catalog(url: str, count: int) -> dict[str, float]:
    with Bridge() as bridge:
        bridge.configure({"p": route(url, models=_models(count))})
        began = time.perf_counter()
        bridge.start()
        figures = {"start, with them in the config file": (time.perf_counter() - began) * 1e3}
        figures["HTTP catalog"] = repeated(lambda: bridge.host.send("/catalog", {}).read())
        figures["`/v1/models`"] = repeated(lambda: bridge.host.send("/v1/models", method="GET").read())
        figures["`BlockingClient.catalog`"] = repeated(bridge.client.catalog)
        figures["`models`"] = repeated(partial(_run, bridge, "models"))
        figures["`ask`"] = repeated(partial(_run, bridge, "ask", "-m", "p/model-1", "Hello"))
        with DrivenHost(bridge, ADAPTER_PLUGIN) as cordis:
            figures["`dsh-native` call"] = repeated(partial(cordis.generate, "Hello", "native:p:model-1"))
    with Bridge() as bridge, Dsh(bridge, url) as dsh:
        dsh.set_settings({"a": gateway(url, models=_models(count))})
        dsh.add_bundle().start()
        eventually(lambda: "dsh web" in dsh.log, 120)
        began = time.perf_counter()
        bridge.start()
        eventually(lambda: len(bridge.model_ids()) > count, 120)
        figures["start, until DSH has listed them"] = (time.perf_counter() - began) * 1e3
    return figures


def catalog() -> None:
    heading("ms", *(f"{count:,} models" for count in _WRITTEN))
    with contenders.endpoint_url() as url:
        _print_columns([_time_catalog(url, count) for count in _WRITTEN])
