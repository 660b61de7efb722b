"""HTTP on the socket: reads each request and hands it to its operation."""

from collections.abc import Awaitable, Callable

from provider_bridge.broker.admission import Lease
from provider_bridge.broker.broker import Broker
from provider_bridge.protocol.failures import Refused
from provider_bridge.server import native, served_apis
from provider_bridge.server.http_requests import HttpRequest, HttpRequests
from provider_bridge.server.http_responses import CONTINUE
from provider_bridge.usage.callers import app_of
from provider_bridge.wire.connection import Connection
from provider_bridge.wire.turns import give_way

Operation = Callable[[Broker, Connection, HttpRequest, Lease], Awaitable[None]]

_ROUTES: dict[tuple[bytes, bytes], Operation] = {
    (b"POST", b"/catalog"): native.catalog,
    (b"POST", b"/generate"): native.generate,
    (b"GET", b"/health"): native.health,
    (b"GET", served_apis.MODELS): served_apis.list_models,
    **{(b"POST", path): served_apis.call for path in served_apis.API_BY_PATH},
}


def _operation(request: HttpRequest) -> Operation:
    if operation := _ROUTES.get((request.method, request.path)):
        return operation
    if request.method == b"GET" and request.path.startswith(served_apis.MODELS + b"/"):
        return served_apis.show_model
    served = ", ".join(b" ".join(route).decode() for route in _ROUTES)
    raise Refused(404, "UNKNOWN_OPERATION", f"The bridge serves only these operations: {served}.")


def _refuse(request: HttpRequest, refusal: Refused) -> bytes:
    return (served_apis.refuse if request.path.startswith(b"/v1/") else native.refuse)(request, refusal)


class HttpServer:
    def __init__(self, broker: Broker, connection: Connection, first: bytes) -> None:
        self._broker = broker
        self._connection = connection
        self._first = first
        self._requests = HttpRequests()

    async def serve(self) -> None:
        try:
            self._requests.feed(self._first)
            while await self._serve_one():
                await give_way()
        except Refused as refusal:  # the rest of the bytes cannot be trusted to start a request
            await self._connection.send_last(native.refuse(HttpRequest(), refusal))
        finally:
            self._requests.close()

    async def _serve_one(self) -> bool:
        while not self._requests.arrived:
            self._requests.feed(await self._connection.receive())
        request = self._requests.arrived.popleft()
        try:
            operation = _operation(request)
            with Lease(self._broker.memory) as lease:
                await self._read_body(request, lease)
                self._connection.app = _app(request, self._connection)
                await operation(self._broker, self._connection, request, lease)
        except Refused as refusal:
            if not request.is_whole or request.method == b"HEAD":
                request.keep_alive = False
                await self._connection.send_last(_refuse(request, refusal))
                return False
            self._connection.send(_refuse(request, refusal))
        await self._connection.drain()
        return request.keep_alive

    async def _read_body(self, request: HttpRequest, lease: Lease) -> None:
        request.check_size()
        if request.method == b"POST":
            request.check_type()
        if not request.is_whole and request.headers.get(b"expect", b"").lower() == b"100-continue":
            self._connection.send(CONTINUE)
        lease.cover(len(request.body))
        while not request.is_whole:
            self._requests.feed(await self._connection.receive())
            request.check_size()
            lease.cover(len(request.body))


def _app(request: HttpRequest, connection: Connection) -> str | None:
    stated = request.headers.get(b"x-bridge-app", b"").decode(errors="replace")
    may_be_host = request.target == b"/generate" and b"user-agent" not in request.headers
    return app_of(stated, connection.peer_pid, may_be_host=may_be_host)
