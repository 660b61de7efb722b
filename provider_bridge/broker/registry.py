"""Which providers exist, and which generation they are in."""

import os
from collections.abc import Hashable, Sequence

from provider_bridge import journal
from provider_bridge.apis.relay import Relay
from provider_bridge.broker.listing import Listing
from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.health import PROVIDER_PREFIX, Service, State
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.sources import Provider


class Registry:
    def __init__(self) -> None:
        self.providers: dict[str, Provider] = {}
        self.listing = Listing(_new_instance_id(), {})
        self._clashes: set[str] = set()
        # Providers that left are remembered, so that one which comes back unchanged disturbs nothing.
        self._revisions: dict[str, Hashable] = {}

    def update(self, providers: Sequence[Provider]) -> set[str]:
        """Returns the ids of the providers that changed or left. Of two with one id, the first keeps it."""
        before = self.providers
        self.providers, self._clashes = {}, set()
        for provider in providers:
            if self.providers.setdefault(provider.id, provider) is not provider:
                self._clashes.add(provider.id)

        revisions = {name: provider.revision for name, provider in self.providers.items()}
        changed = {name for name, revision in revisions.items() if self._revisions.get(name, revision) != revision}
        self._revisions |= revisions
        if changed:
            journal.info(f"new generation: {', '.join(sorted(changed))} changed")

        self.listing.outdated.set()
        self.listing = Listing(
            _new_instance_id() if changed else self.listing.instance_id,
            {name: list(provider.models.values()) for name, provider in self.providers.items()},
        )
        return changed | (before.keys() - self.providers.keys())

    def resolve(self, request: RawRequest | Relay) -> Provider:
        if request.instance_id not in (None, self.listing.instance_id):
            raise Refused(409, "STALE_INSTANCE", "`instanceId` is from an earlier generation. Read the catalog again.")
        provider = self.providers.get(request.provider)
        if provider is None:
            raise Refused(422, "UNKNOWN_PROVIDER", "`provider` names no provider in the catalog.")
        if request.model not in provider.models:
            raise Refused(422, "UNKNOWN_MODEL", f"`model` names no model of the provider {provider.id}.")
        return provider

    def service(self, provider: Provider) -> Service:
        code, problem = provider.problem() or (None, None)
        problems = [problem]
        if provider.id in self._clashes:
            problems.append("This direct route hides a DSH provider of the same id. Rename the route to use both.")
        if trimmed := self.listing.trimmed[provider.id]:
            problems.append(f"{trimmed:,} models are trimmed from the HTTP catalog to fit Libre WebUI's limits.")
        detail = " ".join(filter(None, problems)) or None
        state: State = "ready" if not detail else "degraded" if provider.models else "failed"
        return Service(
            PROVIDER_PREFIX + provider.id,
            state,
            detail,
            code,
            has_whole_list=provider.has_whole_list(),
            builtin_id=provider.builtin_id,
        )


def _new_instance_id() -> str:
    return os.urandom(16).hex()
