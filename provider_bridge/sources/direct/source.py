"""The direct routes in the settings, as providers."""

from collections.abc import Callable, Hashable

import trio

from provider_bridge import journal
from provider_bridge.apis.provider_errors import for_log
from provider_bridge.apis.routes import Route
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.health import PROVIDER_PREFIX, Service
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.schema import Settings
from provider_bridge.sources import Provider
from provider_bridge.sources.direct.discovery import Discovery, list_models
from provider_bridge.sources.direct.endpoint import Endpoint, revision_of
from provider_bridge.sources.direct.provider import DirectProvider
from provider_bridge.sources.direct.transport import Transport

_RELIST_SECONDS = 60
_FIRST_RETRY_SECONDS = 1


class DirectRoutes:
    def __init__(self, transport: Transport, keys: Keys, nursery: trio.Nursery, on_change: Callable[[], None]) -> None:
        self._transport = transport
        self._keys = keys
        self._nursery = nursery
        self._on_change = on_change
        self._settings = Settings()
        self._discoveries: dict[str, Discovery] = {}

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        wanted = {route.id: self._revision(route) for route in settings.routes.values() if route.discover}
        for name, discovery in list(self._discoveries.items()):
            if wanted.get(name) != discovery.revision:
                self._discoveries.pop(name).scope.cancel()
        for name in wanted.keys() - self._discoveries.keys():
            self._discoveries[name] = Discovery(wanted[name])
            self._nursery.start_soon(self._discover, settings.routes[name], self._discoveries[name])

    def providers(self) -> list[Provider]:
        return [
            DirectProvider(route, self._revision(route), self._discoveries.get(route.id), self._transport, self._keys)
            for route in self._settings.routes.values()
        ]

    def services(self) -> list[Service]:
        return [
            Service(PROVIDER_PREFIX + name, "failed", cause) for name, cause in self._settings.skipped_routes.items()
        ]

    def _revision(self, route: Route) -> Hashable:
        return revision_of(route, route.api_key_env and self._keys.settled(route.api_key_env))

    async def _discover(self, route: Route, discovery: Discovery) -> None:
        retry = _FIRST_RETRY_SECONDS
        with discovery.scope:
            while True:
                try:
                    models = await list_models(self._transport, Endpoint(route, self._keys))
                except Exception as error:
                    cause = error if isinstance(error, CallFailed) else f"Unexpected {type(error).__name__}."
                    discovery.problem = f"Its models could not be listed. {cause}"
                    if retry == _FIRST_RETRY_SECONDS:
                        logged = for_log(error.failure) if isinstance(error, CallFailed) else cause
                        journal.warning(f"{PROVIDER_PREFIX}{route.id}: Its models could not be listed. {logged}")
                    await trio.sleep(retry)
                    retry = min(retry * 2, _RELIST_SECONDS)
                    continue
                discovery.problem, retry = None, _FIRST_RETRY_SECONDS
                if models != discovery.models:
                    discovery.models = models
                    journal.info(f"{PROVIDER_PREFIX}{route.id}: models listed: {len(models)}")
                    self._on_change()
                await trio.sleep(_RELIST_SECONDS)
