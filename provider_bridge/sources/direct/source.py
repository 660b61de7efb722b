"""The direct routes in the settings, as providers."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import trio

from provider_bridge import apis, journal
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.catalog import Effort, Model, ReasoningChoices
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.health import PROVIDER_PREFIX, Service
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.schema import Settings
from provider_bridge.sources import Provider, UpstreamStream
from provider_bridge.sources.direct.discovery import list_models
from provider_bridge.sources.direct.endpoint import Endpoint, revision_of
from provider_bridge.sources.direct.stream import DirectStream
from provider_bridge.sources.direct.transport import Transport
from provider_bridge.wire.turns import in_turns

BEING_LISTED = "Its models are being listed."

_RELIST_SECONDS = 60
_FIRST_RETRY_SECONDS = 1


@dataclass
class _Discovery:
    """What one revision of a route has listed."""

    revision: Hashable
    models: list[RouteModel] = field(default_factory=list)
    problem: str | None = BEING_LISTED
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)


class DirectRoutes:
    def __init__(self, transport: Transport, keys: Keys, nursery: trio.Nursery, on_change: Callable[[], None]) -> None:
        self._transport = transport
        self._keys = keys
        self._nursery = nursery
        self._on_change = on_change
        self._settings = Settings()
        self._discoveries: dict[str, _Discovery] = {}

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        wanted = {route.id: self._revision(route) for route in settings.routes.values() if route.discover}
        for name, discovery in list(self._discoveries.items()):
            if wanted.get(name) != discovery.revision:
                self._discoveries.pop(name).scope.cancel()
        for name in wanted.keys() - self._discoveries.keys():
            self._discoveries[name] = _Discovery(wanted[name])
            self._nursery.start_soon(self._discover, settings.routes[name], self._discoveries[name])

    def providers(self) -> list[Provider]:
        return [
            _Route(route, self._revision(route), self._discoveries.get(route.id), self._transport, self._keys)
            for route in self._settings.routes.values()
        ]

    def services(self) -> list[Service]:
        return [
            Service(PROVIDER_PREFIX + name, "failed", cause) for name, cause in self._settings.skipped_routes.items()
        ]

    def _revision(self, route: Route) -> Hashable:
        return revision_of(route, route.api_key_env and self._keys.settled(route.api_key_env))

    async def _discover(self, route: Route, discovery: _Discovery) -> None:
        retry = _FIRST_RETRY_SECONDS
        with discovery.scope:
            while True:
                try:
                    models = await list_models(self._transport, Endpoint(route, self._keys))
                except Exception as error:
                    cause = error if isinstance(error, CallFailed) else f"Unexpected {type(error).__name__}."
                    discovery.problem = f"Its models could not be listed. {cause}"
                    if retry == _FIRST_RETRY_SECONDS:
                        journal.warning(f"{PROVIDER_PREFIX}{route.id}: {discovery.problem}")
                    await trio.sleep(retry)
                    retry = min(retry * 2, _RELIST_SECONDS)
                    continue
                discovery.problem, retry = None, _FIRST_RETRY_SECONDS
                if models != discovery.models:
                    discovery.models = models
                    journal.info(f"{PROVIDER_PREFIX}{route.id}: models listed: {len(models)}")
                    self._on_change()
                await trio.sleep(_RELIST_SECONDS)


class _Route(Provider):
    def __init__(
        self, route: Route, revision: Hashable, discovery: _Discovery | None, transport: Transport, keys: Keys
    ) -> None:
        self._models = {model.id: model for model in route.models}
        for model in discovery.models if discovery else ():
            self._models.setdefault(model.id, model)
        super().__init__(route.id, [_catalog_entry(route, model) for model in self._models.values()], revision)
        self.max_concurrent = route.max_concurrent
        self.idle_timeout = route.stream_idle_timeout
        self._route = route
        self._discovery = discovery
        self._transport = transport
        self._keys = keys

    async def prepare(self, request: RawRequest, reply: ReplyWriter) -> UpstreamStream:
        api = apis.outbound(self._route.api)
        encoded = await in_turns(api.encode(request, self._route, self._models[request.model]))
        endpoint = Endpoint(self._route, self._keys)
        return DirectStream(self._transport, endpoint, encoded, api.decoder(request, reply), reply)

    def can_serve(self) -> bool:
        return bool(self.models) and not self._key_problem()

    def problem(self) -> str | None:
        return self._key_problem() or (self._discovery.problem if self._discovery else None)

    def _key_problem(self) -> str | None:
        try:
            Endpoint(self._route, self._keys)
        except CallFailed as error:
            return error.failure.message
        return None


def _catalog_entry(route: Route, model: RouteModel) -> Model:
    efforts = [Effort(level, level.capitalize()) for level in model.reasoning_efforts]
    reasoning = ReasoningChoices(efforts, model.default_effort) if efforts else None
    return Model(route.id, model.id, model.name, route.display_name, model.context_window, model.max_tokens, reasoning)
