"""One daemon for each test module, whose `ROUTES` maps a route's id to its keys. All share one endpoint."""

import pytest

from tests.support.bridge import Bridge, route
from tests.support.endpoint import Endpoint, follow_script

KEY = "sk-the-routes-own-0123456789abcdef"

# A call is relayed when the API's name is the route's. Under a second name it is translated to the same API and back.
_SECOND_NAMES = """
from provider_bridge.apis import APIS, Api
APIS |= {f"{name}-translated": Api(api.folder) for name, api in APIS.items()}
"""


@pytest.fixture(scope="module")
def shared(request):
    with Endpoint() as endpoint, Bridge() as bridge:
        routes = {name: route(endpoint.url, apiKeyEnv="KEY", **keys) for name, keys in request.module.ROUTES.items()}
        yield bridge.configure(routes).set_keys(KEY=KEY).start(prelude=_SECOND_NAMES), endpoint
        assert "unexpected" not in bridge.log


@pytest.fixture
def daemon(shared, provider):
    return shared[0]


@pytest.fixture
def provider(shared):
    endpoint = shared[1]
    endpoint.requests.clear()
    endpoint.respond = follow_script
    return endpoint
