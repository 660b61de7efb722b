"""The daemon's account of its own state."""

from typing import Literal

from provider_bridge.protocol.records import Record

State = Literal["ready", "degraded", "failed", "off"]

PROVIDER_PREFIX = "provider:"  # before its id, in the name of a provider's service


class Service(Record):
    """One part of the daemon: `provider:<id>`, `dsh`, `ledger` or `settings`."""

    name: str
    state: State
    detail: str | None = None
    code: str | None = None  # why it is not ready, for programs


class Health(Record):
    success: bool
    enabled: bool
    ready: bool
    services: list[Service]
    version: str
    code: str | None = None
    error: str | None = None
