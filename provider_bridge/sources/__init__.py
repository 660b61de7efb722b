"""Where models come from. A new source implements `Source`, and daemon.py lists it; nothing else changes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, TypeVar

from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.health import Service
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest

T = TypeVar("T")


class Sink(Protocol):
    """The broker's end of a running call."""

    def advance(self, step: Callable[[T], None], received: T) -> None:
        """Run `step(received)`, then pass on what it wrote to the reply. An exception fails the call."""


class UpstreamStream(Protocol):
    """The source's end of a call."""

    revision: Hashable  # of the provider, as this call found it

    async def start(self, sink: Sink) -> None:
        """Send the request. From here on the flow pushes into `sink`."""

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def close(self) -> None:
        """Let go of everything, and cancel the provider's work if it is unfinished."""


class Provider(ABC):
    """A provider as it stands now. When anything about it changes, its source makes a new one."""

    max_concurrent: int | None = None
    idle_timeout = math.inf

    def __init__(self, provider_id: str, models: Sequence[Model], revision: Hashable) -> None:
        self.id = provider_id
        self.models = {model.model: model for model in models}
        self.revision = revision  # differs once its endpoint or credential does

    @abstractmethod
    async def prepare(self, request: RawRequest, reply: ReplyWriter) -> UpstreamStream:
        """Do all that can fail before the provider hears of the call."""

    def can_serve(self) -> bool:
        return bool(self.models)

    @abstractmethod
    def problem(self) -> str | None:
        """What health should say is wrong."""


class Source(Protocol):
    """Tells the broker through a callback when its providers change."""

    def providers(self) -> Sequence[Provider]: ...

    def services(self) -> Sequence[Service]:
        """What health should show besides the providers."""
