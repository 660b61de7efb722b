"""One direct route, as the broker sees it."""

from collections.abc import Hashable

from provider_bridge import apis
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.capabilities import Capabilities
from provider_bridge.protocol.catalog import Effort, Model, ReasoningChoices
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.settings.keys import Keys
from provider_bridge.sources import Provider, UpstreamStream
from provider_bridge.sources.direct.discovery import Discovery
from provider_bridge.sources.direct.endpoint import Endpoint
from provider_bridge.sources.direct.stream import DirectStream
from provider_bridge.sources.direct.transport import Transport
from provider_bridge.wire.turns import in_turns


class DirectProvider(Provider):
    def __init__(
        self, route: Route, revision: Hashable, discovery: Discovery | None, transport: Transport, keys: Keys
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

    async def prepare(self, request: RawRequest) -> UpstreamStream:
        api = apis.outbound(self._route.api)
        encoded = await in_turns(api.encode(request, self._route, self._models[request.model]))
        endpoint = Endpoint(self._route, self._keys)
        reply = ReplyWriter(endpoint.secrets())
        return DirectStream(self._transport, endpoint, encoded, api.decoder(request, reply), reply)

    def capabilities(self, model: str) -> Capabilities:
        return apis.outbound(self._route.api).capabilities(self._route, self._models[model])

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
