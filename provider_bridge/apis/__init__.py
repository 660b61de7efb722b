"""Each API, written once in each direction against the bridge's own request and chunks, with no I/O.

An API is a folder and a line in `APIS`. Its module `outbound` calls the API on a provider, and its module `inbound`,
if it has one, serves it. An API that belongs to one server also has a module `server`. Each is loaded when it is
first needed.
"""

import importlib
from collections.abc import Generator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, cast

from provider_bridge.apis.routes import Compat, Route, RouteModel
from provider_bridge.protocol.blocks import ReplyBlock
from provider_bridge.protocol.capabilities import Capabilities
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import Finish, Usage
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.sequence import BlockEncoder
from provider_bridge.protocol.steps import Steps

if TYPE_CHECKING:
    from provider_bridge.apis.errors import ApiError
    from provider_bridge.apis.incoming import IncomingRequest
    from provider_bridge.apis.relay import Relay


class Api(NamedTuple):
    folder: str
    paths: tuple[str, ...] = ()  # that it is served on
    header: str | None = None  # that tells its clients on the paths that all APIs share, such as /v1/models
    has_server: bool = False


# By the name that a route's `api` gives.
APIS = {
    "anthropic-messages": Api("anthropic", ("/v1/messages", "/v1/messages/count_tokens"), "anthropic-version"),
    "openai-completions": Api("openai_chat", ("/v1/chat/completions",)),
    "openai-responses": Api("openai_responses", ("/v1/responses",)),
    "ollama": Api("ollama", has_server=True),
}


class ProviderRequest(NamedTuple):
    path: str  # under the route's base URL; it may have a query
    body: bytes | None = None  # None makes it a GET
    headers: Mapping[str, str] = {}
    advice: Mapping[str, str] = {}  # what to add to a failure's message, by its code
    dropped: Sequence[str] = ()  # the request's hints that were left out or changed, because of its other fields


T = TypeVar("T")

# Yields each request that it needs, and is sent the response's body or thrown its CallFailed.
Lookup = Generator[ProviderRequest, bytes, T]
ModelListing = Lookup[list[RouteModel]]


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


class Server(Protocol):
    """The one server that speaks an API. It describes its models, and may be behind a route that names another API."""

    NAME: str

    def guess(self, route: Route, listed: Sequence[RouteModel]) -> bool:
        """Whether the route looks like this server, by its settings and any models that it has listed."""

    def native_route(self, route: Route, api: str) -> Route:
        """Such a route in the server's own API, on the same host."""

    def confirm(self) -> Lookup[None]:
        """Fails unless the native route is this server."""

    def served_models(self, route: Route, listed: list[RouteModel]) -> list[RouteModel]:
        """The route's models, with what the server says of them, and then any that `discover` adds."""

    def install_command(self, model: str) -> list[str]: ...


class Encoder(BlockEncoder, Protocol):
    """Writes one translated reply: as `whole`, or as the events of a stream, whose blocks come one after another."""

    def whole(self, blocks: list[ReplyBlock], finish: Finish, usage: Usage | None) -> object: ...

    def start(self) -> bytes:
        """What goes before the first events. It is asked for after them, so that a waiting call does not hold it."""

    def keep_alive(self) -> bytes: ...

    def finish(self, finish: Finish, usage: Usage | None) -> bytes: ...

    def error(self, error: "ApiError") -> bytes:
        """Ends the stream in place of `finish`, perhaps inside a block."""


class Inbound(Protocol):
    """Serving an API."""

    FIELD_NAMES: Mapping[str, str]  # its own names for fields of the bridge's request and for capabilities

    def relay(self, incoming: "IncomingRequest", model: Model) -> "Relay":
        """For a route that speaks this API."""

    def translate(self, incoming: "IncomingRequest", model: Model) -> Steps[tuple[RawRequest, Encoder]]:
        """For any other."""

    def error_body(self, error: "ApiError") -> dict[str, Any]: ...

    def model_entry(self, model: Model) -> object: ...

    def model_list(self, models: list[Model], query: str) -> object: ...


@cache
def outbound(api: str) -> Outbound:
    return cast(Outbound, importlib.import_module(f"{__name__}.{APIS[api].folder}.outbound"))


@cache
def inbound(api: str) -> Inbound:
    return cast(Inbound, importlib.import_module(f"{__name__}.{APIS[api].folder}.inbound"))


@cache
def server(api: str) -> Server | None:
    if not APIS[api].has_server:
        return None
    return cast(Server, importlib.import_module(f"{__name__}.{APIS[api].folder}.server"))
