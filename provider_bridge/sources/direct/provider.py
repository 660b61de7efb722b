"""One direct route, as the broker sees it."""

from functools import cached_property

from provider_bridge import apis
from provider_bridge.apis.relay import Relay
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.capabilities import Capabilities
from provider_bridge.protocol.catalog import Effort, Model, ReasoningChoices
from provider_bridge.protocol.failures import CallFailed, Failure
from provider_bridge.protocol.health import CALL_FAILED, Problem
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.sources import Provider, UpstreamStream
from provider_bridge.sources.direct.endpoint import Endpoint
from provider_bridge.sources.direct.live_route import LiveRoute
from provider_bridge.sources.direct.stream import DirectStream
from provider_bridge.usage.rates import vendor_of
from provider_bridge.wire.turns import in_turns


class DirectProvider(Provider):
    def __init__(self, live: LiveRoute) -> None:
        route, server = live.called, apis.server(live.called.api)
        self._models: dict[str, RouteModel] = {}
        for model in server.served_models(route, live.discovered) if server else (*route.models, *live.discovered):
            self._models.setdefault(model.id, model)
        super().__init__(route.id, [_catalog_entry(route, model) for model in self._models.values()], live.revision)
        self.api = route.api
        self.unchecked = {model.id for model in self._models.values() if server and not model.is_described}
        self.max_concurrent = route.max_concurrent
        self.idle_timeout = route.stream_idle_timeout
        self.vendor = vendor_of(live.route)
        self._route = route
        self._keys = live.keys
        self._live = live

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(self._route, self._keys)

    async def prepare(self, request: RawRequest) -> UpstreamStream:
        api = apis.outbound(self._route.api)
        encoded = await in_turns(api.encode(request, self._route, self._models[request.model]))
        endpoint = self._endpoint
        reply = ReplyWriter(endpoint.secrets, encoded.dropped)
        return DirectStream(self._live.transport, endpoint, encoded, api.decoder(request, reply), reply)

    async def prepare_relay(self, relay: Relay) -> UpstreamStream:
        endpoint = self._endpoint
        encoded = await in_turns(relay.encode(self._route, self._models[relay.model], endpoint.secrets))
        return DirectStream(self._live.transport, endpoint, encoded, relay, relay)

    async def check(self) -> None:
        await self._live.check()

    def capabilities(self, model: str) -> Capabilities:
        return apis.outbound(self._route.api).capabilities(self._route, self._models[model])

    def record(self, failure: Failure | None) -> None:
        if self.revision == self._live.revision:
            self._live.record(failure)

    def can_serve(self) -> bool:
        return bool(self.models) and not self._live.key_failure and not self._live.call_failure

    def has_whole_list(self) -> bool:
        return self._live.has_whole_list

    def problem(self) -> Problem | None:
        if failure := self._live.key_failure:
            return Problem(failure.code, failure.message)
        if failure := self._live.call_failure:
            return Problem(CALL_FAILED, f"Its last call failed. {CallFailed(failure)}")
        return self._live.listing_problem


def _catalog_entry(route: Route, model: RouteModel) -> Model:
    efforts = [Effort(level, level.capitalize()) for level in model.reasoning_efforts]
    reasoning = ReasoningChoices(efforts, model.default_effort) if efforts else None
    return Model(route.id, model.id, model.name, route.display_name, model.context_window, model.max_tokens, reasoning)
