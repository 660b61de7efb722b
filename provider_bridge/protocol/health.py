"""The daemon's account of its own state."""

from typing import Literal, NamedTuple

from provider_bridge.protocol.records import Record

State = Literal["ready", "degraded", "failed", "off"]

PROVIDER_PREFIX = "provider:"  # before its id, in the name of a provider's service

# Codes of a provider, besides MISSING_CREDENTIAL and INVALID_CREDENTIAL:
LISTING = "LISTING"
LISTING_FAILED = "LISTING_FAILED"
LISTING_HELD = "LISTING_HELD"  # only one of its host and its key has changed
CALL_FAILED = "CALL_FAILED"  # the last call, on the route's key or address
ROUTE_SKIPPED = "ROUTE_SKIPPED"
ROUTE_FOR_DSH = "ROUTE_FOR_DSH"
# Of the settings:
EDIT_REJECTED = "EDIT_REJECTED"
BAD_KEY_FILE = "BAD_KEY_FILE"
NEEDS_RESTART = "NEEDS_RESTART"


class Problem(NamedTuple):
    code: str
    detail: str


class Service(Record):
    """One part of the daemon: `provider:<id>`, `dsh`, `ledger` or `settings`."""

    name: str
    state: State
    detail: str | None = None
    code: str | None = None  # why it is not ready, for programs
    has_whole_list: bool = True  # false while it may have models that the catalog lacks
    builtin_id: str | None = None  # of one of DSH's own providers, which list prices go by
    version: str | None = None  # of the bundle, for a `dsh` that is ready

    def could_own(self, model_id: str) -> bool:
        """Whether `provider/model` starts with this provider's id. Either part may hold a slash."""
        return f"{PROVIDER_PREFIX}{model_id}".startswith(f"{self.name}/")


class Health(Record):
    success: bool
    enabled: bool
    ready: bool
    services: list[Service]
    version: str
    code: str | None = None
    error: str | None = None
    default_route: str | None = None
    default_model: str | None = None

    def providers(self) -> dict[str, Service]:
        """By the provider's id."""
        return {s.name.removeprefix(PROVIDER_PREFIX): s for s in self.services if s.name.startswith(PROVIDER_PREFIX)}
