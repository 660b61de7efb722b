"""Where models come from. A new source implements `Source`, and daemon.py lists it; nothing else changes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Protocol

from provider_bridge.apis.relay import Relay
from provider_bridge.protocol.capabilities import BASIC, Capabilities
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.failures import Failure
from provider_bridge.protocol.health import Problem, Service
from provider_bridge.protocol.reply_buffer import ReplyBuffer
from provider_bridge.protocol.requests import RawRequest

# The broker's end of a running call. It has the stream decode the bytes, and sends the caller what they add.
Feed = Callable[[bytes], None]


class UpstreamStream(Protocol):
    """The source's end of a call."""

    @property
    def reply(self) -> ReplyBuffer: ...

    async def start(self, feed: Feed) -> None:
        """Send the request, and from then on give `feed` whatever arrives."""

    def decode(self, data: bytes) -> None:
        """Write what arrived to the reply. An exception fails the call."""

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def close(self) -> None:
        """Release everything, and cancel the provider's work if it is unfinished."""


class Provider(ABC):
    """A provider as it stands now. When anything about it changes, its source makes a new one."""

    api: str | None = None  # calls in this API are relayed
    max_concurrent: int | None = None
    idle_timeout = math.inf
    builtin_id: str | None = None  # of one of DSH's own providers, at its usual address
    vendor: str | None = None  # what list prices go by: that id, or the provider's address
    unchecked: Collection[str] = ()  # the models that need a `check` before a call

    def __init__(self, provider_id: str, models: Sequence[Model], revision: Hashable) -> None:
        self.id = provider_id
        self.models = {model.model: model for model in models}
        self.revision = revision  # differs once its endpoint or credential does

    @abstractmethod
    async def prepare(self, request: RawRequest) -> UpstreamStream:
        """Do all that can fail before the provider hears of the call."""

    async def prepare_relay(self, relay: Relay) -> UpstreamStream:
        """The same, for a provider that has an `api`."""
        raise NotImplementedError

    async def check(self) -> None:  # noqa: B027
        """Ask the provider what its models can do. The source may then replace this object."""

    def capabilities(self, model: str) -> Capabilities:
        return BASIC

    def record(self, failure: Failure | None) -> None:  # noqa: B027
        """Told how each call ended, unless its caller left."""

    def can_serve(self) -> bool:
        return bool(self.models)

    def has_whole_list(self) -> bool:
        """False while it may have models that are not known here."""
        return True

    def problem(self) -> Problem | None:
        """What health should say is wrong."""
        return None


class Source(Protocol):
    """Tells the broker through a callback when its providers change."""

    def providers(self) -> Sequence[Provider]: ...

    def services(self) -> Sequence[Service]:
        """What health should show besides the providers."""
