import pytest

from provider_bridge.tuning import allow_many_files
from tests.support.bridge import eventually, route
from tests.support.dsh import Dsh, gateway


@pytest.fixture(autouse=True)
def many_files():
    allow_many_files()


@pytest.fixture
def both_sources(bridge, endpoint):
    """A function that starts the daemon and DSH: providers `p` (direct) and `a` (DSH), models `m` and `gone`."""
    models = [{"id": "m"}, {"id": "gone"}]
    with Dsh(bridge, endpoint.url) as dsh:
        dsh.set_settings({"a": gateway(endpoint.url, models=models, streamIdleTimeoutMs=500)})
        direct = route(endpoint.url, models=models, apiKeyEnv="KEY", streamIdleTimeoutMs=500, maxConcurrentRequests=12)
        bridge.configure({"p": direct}).set_keys(KEY="sk-first-0123456789")

        def start(**options):
            bridge.start(**options)
            dsh.add_bundle().start()
            eventually(lambda: "a/m" in bridge.model_ids(), 30)
            return dsh

        yield start
