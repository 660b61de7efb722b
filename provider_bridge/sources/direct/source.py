"""The direct routes in the settings, as providers."""

from collections.abc import Callable
from functools import partial

import trio

from provider_bridge.protocol.health import PROVIDER_PREFIX, ROUTE_FOR_DSH, ROUTE_SKIPPED, Service
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.schema import Settings
from provider_bridge.sources import Provider
from provider_bridge.sources.direct.key_history import KeyHistory
from provider_bridge.sources.direct.live_route import LiveRoute
from provider_bridge.sources.direct.provider import DirectProvider
from provider_bridge.sources.direct.transport import Transport


class DirectRoutes:
    def __init__(self, transport: Transport, nursery: trio.Nursery, on_change: Callable[[], None]) -> None:
        self._new_route = partial(LiveRoute, transport, KeyHistory(), nursery, on_change)
        self._settings = Settings()
        self._routes: dict[str, LiveRoute] = {}

    def configure(self, settings: Settings, keys: Keys, requested: bool) -> None:
        self._settings, before = settings, self._routes
        self._routes = {name: before.pop(name) if name in before else self._new_route() for name in settings.routes}
        for removed in before.values():
            removed.close()
        for name, route in settings.routes.items():
            self._routes[name].update(route, keys, requested)

    def providers(self) -> list[Provider]:
        return [DirectProvider(route) for route in self._routes.values()]

    def services(self) -> list[Service]:
        return [
            Service(PROVIDER_PREFIX + name, "failed", cause, ROUTE_FOR_DSH)
            if name in self._settings.routes_for_dsh
            else Service(PROVIDER_PREFIX + name, "failed", cause, ROUTE_SKIPPED, has_whole_list=False)
            for name, cause in self._settings.skipped_routes.items()
        ]
