import pytest
from hypothesis import settings

from tests.support.bridge import Bridge, route
from tests.support.endpoint import Endpoint

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def bridge():
    """A scratch home whose daemon the test starts itself."""
    with Bridge() as bridge:
        yield bridge
        assert "unexpected" not in bridge.log
        assert "Traceback" not in bridge.log


@pytest.fixture
def served(bridge, endpoint):
    """A running daemon whose one model, p/m, is on `endpoint`."""
    return bridge.configure({"p": route(endpoint.url)}).start()
