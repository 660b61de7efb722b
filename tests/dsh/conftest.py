import pytest

from tests.support.bridge import eventually
from tests.support.dsh import Dsh, gateway


@pytest.fixture
def dsh(bridge, endpoint):
    """Not yet booted. Besides DeepSeek it has the pi-ai providers `a` and `b`."""
    with Dsh(bridge, endpoint.url) as dsh:
        dsh.set_settings({"a": gateway(endpoint.url), "b": gateway(endpoint.url)})
        yield dsh


@pytest.fixture
def attached(bridge, dsh):
    """DSH's web profile, exposing its models to a running daemon."""
    bridge.start()
    dsh.add_bundle().start()
    eventually(lambda: len(bridge.model_ids()) == 4, 30)
    return dsh
