"""Finding out which API to call a route in.

Some servers copy other vendors' APIs, but can be called safely only in their own. A route is asked whether it is such
a server only if its settings or its list of models suggest so, and only at its own host.
"""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from provider_bridge import apis
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.presets import PRESETS
from provider_bridge.sources.direct.discovery import list_models, look_up
from provider_bridge.sources.direct.endpoint import Endpoint
from provider_bridge.sources.direct.transport import Transport

_VENDORS = {urlsplit(preset.url).hostname for preset in PRESETS.values() if preset.is_hosted}
_NOT_NOW = (408, 429, 502, 503, 504)  # as from a proxy whose server is down


class Survey(NamedTuple):
    route: Route  # as it is to be called
    models: list[RouteModel]
    is_ruled_out: bool = False  # it looked like a server with an API of its own, and is not


def presumed(route: Route, listed: Sequence[RouteModel] = ()) -> Route | None:
    """The route in its server's own API, if it looks like such a server. This sends no request."""
    if apis.server(route.api) or urlsplit(route.base_url).hostname in _VENDORS:
        return None
    for api in apis.APIS:
        if (server := apis.server(api)) and server.guess(route, listed):
            return server.native_route(route, api)
    return None


async def survey(transport: Transport, route: Route, keys: Keys, is_ruled_out: bool = False) -> Survey:
    """Raises CallFailed. A route in another vendor's API is asked for its models only if it has `discover`."""

    async def models_of(called: Route) -> list[RouteModel]:
        is_needed = called.discover or apis.server(called.api)
        return await list_models(transport, Endpoint(called, keys)) if is_needed else []

    listed = None
    if not (native := None if is_ruled_out else presumed(route)):
        listed = await models_of(route)
        if is_ruled_out or not (native := presumed(route, listed)):
            return Survey(route, listed, is_ruled_out)
    if await _confirm(transport, Endpoint(native, keys)):
        return Survey(native, await models_of(native))
    return Survey(route, await models_of(route) if listed is None else listed, is_ruled_out=True)


async def _confirm(transport: Transport, endpoint: Endpoint) -> bool:
    """Raises CallFailed if the server has not said either way."""
    server = apis.server(endpoint.route.api)
    assert server
    try:
        await look_up(transport, endpoint, server.confirm())
    except CallFailed as error:
        if error.code in ("TRANSPORT", "TIMEOUT") or error.failure.status in _NOT_NOW:
            raise
        return False
    return True
