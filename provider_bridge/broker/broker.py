"""What the servers ask for: the catalog, a call, and health."""

import trio

from provider_bridge import __version__
from provider_bridge.apis.relay import Relay
from provider_bridge.broker.admission import Lease, Limiter, MemoryLimit
from provider_bridge.broker.call import Call
from provider_bridge.broker.delivery import Delivery, Responder
from provider_bridge.broker.listing import Listing
from provider_bridge.broker.registry import Registry
from provider_bridge.protocol import capabilities
from provider_bridge.protocol.catalog import DEFAULT_TAG, Model
from provider_bridge.protocol.failures import PROVIDER_CHANGED, UNAVAILABLE, Refused, explained
from provider_bridge.protocol.health import PROVIDER_PREFIX, Health
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.settings.reload import LiveSettings
from provider_bridge.settings.schema import Settings
from provider_bridge.sources import Provider, Source
from provider_bridge.usage.ledger import UNSTATED_LIMIT, Entry, Ledger
from provider_bridge.usage.rates import is_standard_tier
from provider_bridge.wire.connection import Connection

_DISABLED = "The bridge is disabled. Run: provider-bridge enable"
_STOPPING = "The daemon is stopping."
_NO_MODELS = "No model is available. Attach DSH (provider-bridge install) or add a route (provider-bridge add)."


class Broker:
    def __init__(self, ledger: Ledger, live_settings: LiveSettings) -> None:
        self.sources: list[Source] = []
        self.memory = MemoryLimit()
        self._ledger = ledger
        self.live_settings = live_settings
        self._registry = Registry()
        self._limiters: dict[str, Limiter] = {}
        self._calls: set[Call] = set()
        self._stopping = False
        self._call_ended = trio.lowlevel.ParkingLot()

    @property
    def _settings(self) -> Settings:
        return self.live_settings.current

    def refresh(self) -> None:
        """Take in the settings and the sources' providers as they are now."""
        if not self._settings.enabled:
            self._interrupt_all(UNAVAILABLE, _DISABLED)
        changed = self._registry.update([provider for source in self.sources for provider in source.providers()])
        providers = self._registry.providers
        for provider in providers.values():
            size = provider.max_concurrent or self._settings.max_concurrent
            self._limiters.setdefault(provider.id, Limiter(size)).resize(size)
        for call in self._calls:
            if call.provider.id in changed:
                call.interrupt(Refused(409, PROVIDER_CHANGED, explained(PROVIDER_CHANGED).message))

    def catalog(self) -> Listing:
        if cause := self._closed_because():
            raise Refused(503, UNAVAILABLE, cause, retry_after=1 if self._stopping else None)
        return self._registry.listing

    async def wait_until_ready(self, request: RawRequest) -> None:
        """Call this before `generate`. A request that names a generation gets that generation's keys."""
        if request.instance_id is None:
            await self.live_settings.wait_for_new_key(request.provider)
        provider = self._registry.providers.get(request.provider)
        if provider and request.model not in provider.models and request.model + DEFAULT_TAG in provider.models:
            request.model += DEFAULT_TAG
        if provider and request.model in provider.unchecked:
            self.catalog()  # a request that `generate` refuses must not reach the provider
            await self._registry.resolve(request).check()

    async def find(self, model_id: str) -> tuple[Provider, Model] | None:
        """By `provider/model`. Call this before `generate`, in place of `wait_until_ready`."""
        if model := self.catalog().find(model_id):
            await self.live_settings.wait_for_new_key(model.provider_id)
            provider = self._registry.providers.get(model.provider_id)
            if provider and model.model in provider.unchecked:
                await provider.check()
            model = self.catalog().find(model_id)
        return (self._registry.providers[model.provider_id], model) if model else None

    async def generate(
        self, request: RawRequest | Relay, lease: Lease, caller: Connection, responder: Responder
    ) -> None:
        self.catalog()  # refuses while disabled or stopping
        provider = self._registry.resolve(request)
        if not isinstance(request, Relay):
            capabilities.require(request, provider.capabilities(request.model))
        lease.charge_to(provider.id)
        entry = self._ledger_entry(request, provider, caller.app, lease.request_bytes)
        call = Call(request, provider, Delivery(caller, responder, lease), entry)
        self._calls.add(call)
        try:
            await call.serve(self._limiters[provider.id], self._ledger, self._settings.request_timeout)
        finally:
            self._calls.remove(call)
            if self._stopping:
                self._call_ended.unpark_all()

    def _ledger_entry(
        self, request: RawRequest | Relay, provider: Provider, app: str | None, size: int
    ) -> Entry | None:
        model = provider.models[request.model]
        if not isinstance(request, Relay):
            return self._ledger.entry(model, provider.vendor, request.purpose, app, size, request.max_tokens)
        if not request.is_billed:
            return None
        is_listed = is_standard_tier(request.incoming.fields)
        vendor = provider.vendor if is_listed else None
        entry = self._ledger.entry(model, vendor, request.purpose, app, size, request.max_tokens)
        entry.is_other_tier = not is_listed
        entry.most_output *= request.answers
        if self._ledger.has_budgets and request.may_add_input():
            entry.most_input = model.context_window or max(size, UNSTATED_LIMIT)
        return entry

    def health(self) -> Health:
        providers = self._registry.providers.values()
        services = [self._registry.service(provider) for provider in providers]
        services += [service for source in self.sources for service in source.services()]
        services += filter(None, (self._ledger.health(), self.live_settings.health()))
        error = self._closed_because()
        if not error and not any(provider.can_serve() for provider in providers):
            causes = [f"{s.name}: {s.detail}" for s in services if s.name.startswith(PROVIDER_PREFIX) and s.detail]
            error = f"No model is available yet. {' '.join(causes)}" if causes else _NO_MODELS
        ready, code = error is None, error and UNAVAILABLE
        return Health(ready, self._settings.enabled, ready, services, __version__, code, error, *self._settings.default)

    async def stop(self, grace: trio.CancelScope) -> None:
        """Admit nothing more, let running calls finish until `grace` is over, and end the rest with a finish."""
        self._stopping = True
        for call in self._calls:
            if not call.has_begun:
                call.interrupt(Refused(503, UNAVAILABLE, _STOPPING, retry_after=1))
        await self._wait_for_calls(grace)
        self._interrupt_all("TRANSPORT", _STOPPING)  # a code that DSH retries, since this is often a restart
        await self._wait_for_calls(trio.move_on_after(1))

    async def _wait_for_calls(self, timeout: trio.CancelScope) -> None:
        with timeout:
            while self._calls:
                await self._call_ended.park()

    def _closed_because(self) -> str | None:
        return _STOPPING if self._stopping else None if self._settings.enabled else _DISABLED

    def _interrupt_all(self, code: str, message: str) -> None:
        for call in self._calls:
            call.interrupt(Refused(503, code, message))
