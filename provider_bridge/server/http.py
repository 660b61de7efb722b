"""The HTTP door, which an unmodified Libre WebUI speaks."""

from http import HTTPStatus

import msgspec

from provider_bridge.broker.admission import Lease
from provider_bridge.broker.broker import Broker
from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.frames import NoFields
from provider_bridge.protocol.records import encode
from provider_bridge.protocol.request_rules import parse, parse_request
from provider_bridge.server.http_requests import HttpRequest, HttpRequests
from provider_bridge.wire.connection import Connection
from provider_bridge.wire.turns import give_way, in_turns

_CATALOG, _GENERATE, _HEALTH = (b"POST", b"/catalog"), (b"POST", b"/generate"), (b"GET", b"/health")
_NO_FIELDS = msgspec.json.Decoder(NoFields)
_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus}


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
            await self._connection.send_last(_refusal(refusal, keep_alive=False))
        finally:
            self._requests.close()

    async def _serve_one(self) -> bool:
        while not self._requests.arrived:
            self._requests.feed(await self._connection.receive())
        request = self._requests.arrived.popleft()
        try:
            with Lease(self._broker.budget) as lease:
                await self._read_body(request, lease)
                await self._answer(request, lease)
        except Refused as refusal:
            if not request.is_whole or request.method == b"HEAD":
                raise
            self._connection.send(_refusal(refusal, request.keep_alive))
        await self._connection.drain()
        return request.keep_alive

    async def _read_body(self, request: HttpRequest, lease: Lease) -> None:
        if (request.method, request.target) not in (_CATALOG, _GENERATE, _HEALTH):
            raise Refused(404, "UNKNOWN_OPERATION", "The operations are POST /catalog, POST /generate and GET /health.")
        request.check_size()
        if request.method == b"POST":
            request.check_type()
        if not request.is_whole and request.headers.get(b"expect", b"").lower() == b"100-continue":
            self._connection.send(_STATUS_LINES[100] + b"\r\n")
        lease.cover(len(request.body))
        while not request.is_whole:
            self._requests.feed(await self._connection.receive())
            request.check_size()
            lease.cover(len(request.body))

    async def _answer(self, request: HttpRequest, lease: Lease) -> None:
        operation = request.method, request.target
        if operation == _GENERATE:
            checked = await in_turns(parse_request(request.body))
            request.body = bytearray()
            await self._broker.generate(checked, lease, self._connection, _Stream(request))
        elif operation == _CATALOG:
            await in_turns(parse(_NO_FIELDS, request.body))
            listing = self._broker.catalog()
            self._connection.send(_json(200, listing.for_host, request.keep_alive, _instance(listing.instance_id)))
        else:
            health = self._broker.health()
            self._connection.send(_json(200 if health.ready else 503, encode(health), request.keep_alive))


class _Stream:
    def __init__(self, request: HttpRequest) -> None:
        self._chunked = request.is_modern
        self._keep_alive = request.keep_alive

    def opening(self, instance_id: str) -> bytes:
        framing = b"transfer-encoding: chunked\r\n" if self._chunked else b""
        return _head(200, b"application/x-ndjson", self._keep_alive, _instance(instance_id) + framing)

    def wrap(self, lines: bytes) -> bytes:
        return b"%x\r\n%s\r\n" % (len(lines), lines) if self._chunked else lines

    def closing(self) -> bytes:
        return b"0\r\n\r\n" if self._chunked else b""


def _instance(instance_id: str) -> bytes:
    return b"x-native-provider-instance: %s\r\n" % instance_id.encode()


def _head(status: int, content_type: bytes, keep_alive: bool, headers: bytes) -> bytes:
    closing = b"" if keep_alive else b"connection: close\r\n"
    return b"%scontent-type: %s\r\n%s%s\r\n" % (_STATUS_LINES[status], content_type, headers, closing)


def _json(status: int, body: bytes, keep_alive: bool, headers: bytes = b"") -> bytes:
    return _head(status, b"application/json", keep_alive, b"%scontent-length: %d\r\n" % (headers, len(body))) + body


def _refusal(refusal: Refused, keep_alive: bool) -> bytes:
    retry = b"retry-after: %d\r\n" % refusal.retry_after if refusal.retry_after else b""
    return _json(refusal.status, encode({"error": str(refusal), "code": refusal.code}), keep_alive, retry)
