"""Each API, written once in each direction against the bridge's own request and chunks, with no I/O.

An API is a folder. Its module `outbound` calls the API on a provider, and is loaded when a route first needs it.
"""

import importlib
from collections.abc import Generator, Mapping
from functools import cache
from typing import NamedTuple, Protocol, cast

from provider_bridge.apis.routes import Compat, Route, RouteModel
from provider_bridge.protocol.capabilities import Capabilities
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps

# By the name that a route's `api` gives.
FOLDERS = {"openai-completions": "openai_chat"}


class ProviderRequest(NamedTuple):
    path: str  # under the route's base URL; it may have a query
    body: bytes | None = None  # None makes it a GET
    headers: Mapping[str, str] = {}


# Yields each request that it needs, and is sent the response's body or thrown its CallFailed.
ModelListing = Generator[ProviderRequest, bytes, list[RouteModel]]


class Decoder(Protocol):
    """Writes a provider's response to a reply. Raises CallFailed for an error in it."""

    @property
    def has_finish_reason(self) -> bool:
        """Once it has, a broken connection loses nothing."""

    def feed(self, data: bytes) -> None: ...

    def end(self) -> None:
        """The body has ended, and the reply has no finish yet."""


class Outbound(Protocol):
    """Calling an API."""

    def default_compat(self, base_url: str) -> Compat:
        """What the endpoint is known to need. The struct's fields are the keys that a route's `compat` takes."""

    def base_path(self, path: str) -> str:
        """A base URL's path, with no trailing slash, as requests extend it. A ValueError says what it "must" be."""

    def headers(self, key: str | None) -> dict[str, str]:
        """What every request carries, with the key. Names are in lower case."""

    def list_models(self, route: Route) -> ModelListing: ...

    def capabilities(self, route: Route, model: RouteModel) -> Capabilities:
        """The broker refuses a request that asks for more, so `encode` never sees one."""

    def encode(self, request: RawRequest, route: Route, model: RouteModel) -> Steps[ProviderRequest]: ...

    def decoder(self, request: RawRequest, reply: ReplyWriter) -> Decoder: ...


@cache
def outbound(api: str) -> Outbound:
    return cast(Outbound, importlib.import_module(f"{__name__}.{FOLDERS[api]}.outbound"))
