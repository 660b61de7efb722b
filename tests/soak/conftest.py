import pytest

from provider_bridge.tuning import allow_many_files
from tests.run.conftest import start as start
from tests.soak import CAPPED_CALLS, provider
from tests.support.bridge import COMMAND, eventually, route
from tests.support.dsh import Dsh, gateway
from tests.support.providers import APIS


@pytest.fixture(autouse=True)
def many_files():
    allow_many_files()


@pytest.fixture
def all_sources(bridge, endpoint, start, idle_timeout_ms):
    """A function that starts the daemon, DSH and a command under `run`, and returns the last two.

    The providers are PROVIDERS and `capped`, whose budget soon runs out. Each has the models `m` and `gone`.
    """
    endpoint.respond = provider.respond
    keys = {"models": [{"id": "m"}, {"id": "gone"}], "streamIdleTimeoutMs": idle_timeout_ms}
    direct = route(endpoint.url, apiKeyEnv="KEY", maxConcurrentRequests=4, **keys)
    routes = {name: direct | {"api": APIS[name]} for name in ("chat", "responses", "messages")} | {"capped": direct}
    budgets = [{"model": "capped/m", "per": "month", "calls": CAPPED_CALLS}, {"per": "month", "tokens": 10**12}]
    bridge.configure(routes, budgets=budgets).set_keys(KEY="sk-first-0123456789")
    with Dsh(bridge, endpoint.url) as dsh:
        dsh.set_settings({"dsh": gateway(endpoint.url, **keys)})

        def start_all(**options):
            bridge.start(**options)
            dsh.add_bundle().start()
            eventually(lambda: "dsh/m" in bridge.model_ids(), 30)
            return dsh, start(*COMMAND, "run", "--")

        yield start_all
