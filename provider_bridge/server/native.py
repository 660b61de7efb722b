"""The bridge's own API, whose JSON is the request and the chunks as they are. Libre WebUI and frames speak it."""

from collections.abc import Callable
from functools import partial

import msgspec

from provider_bridge.broker.admission import Lease
from provider_bridge.broker.broker import Broker
from provider_bridge.protocol import limits
from provider_bridge.protocol.capabilities import BASIC, missing
from provider_bridge.protocol.chunks import Chunk, Finish, Usage, UsageReport
from provider_bridge.protocol.failures import Refused, malformed, over_limit
from provider_bridge.protocol.frames import NoFields
from provider_bridge.protocol.parsing import parse
from provider_bridge.protocol.records import encode, encode_lines
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.request_rules import validate
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps
from provider_bridge.server.http_requests import HttpRequest
from provider_bridge.server.http_responses import json_response, stream_head, stream_piece
from provider_bridge.wire.connection import Connection
from provider_bridge.wire.turns import in_turns

NO_FIELDS = msgspec.json.Decoder(NoFields)
_REQUEST = msgspec.json.Decoder(RawRequest)


async def catalog(broker: Broker, caller: Connection, http: HttpRequest, lease: Lease) -> None:
    await in_turns(parse(NO_FIELDS, http.body))
    listing = broker.catalog()
    caller.send(json_response(http, 200, listing.for_host, _instance(listing.instance_id)))


async def generate(broker: Broker, caller: Connection, http: HttpRequest, lease: Lease) -> None:
    request = await in_turns(parse_request(http.take_body()))
    for name in missing(request, BASIC):  # Libre WebUI's contract ends there
        raise malformed(f"/generate does not take `{name}`. Use frames, or one of the APIs under /v1.")
    await broker.wait_until_ready(request)
    head = stream_head(http, b"application/x-ndjson", _instance(broker.catalog().instance_id))
    responder = NativeResponder(head, partial(stream_piece, http), stream_piece(http, b""))
    await broker.generate(request, lease, caller, responder)


async def health(broker: Broker, caller: Connection, http: HttpRequest, lease: Lease) -> None:
    report = broker.health()
    caller.send(json_response(http, 200 if report.ready else 503, encode(report)))


def refuse(http: HttpRequest, refusal: Refused) -> bytes:
    retry = b"retry-after: %d\r\n" % refusal.retry_after if refusal.retry_after else b""
    return json_response(http, refusal.status, encode({"error": str(refusal), "code": refusal.code}), retry)


def parse_request(body: bytearray) -> Steps[RawRequest]:
    request = yield from parse(_REQUEST, body)
    yield from validate(request)
    return request


def encode_chunks(chunks: list[Chunk]) -> list[bytes]:
    """Whole lines, in pieces that each fit in a frame."""
    lines = encode_lines(chunks)
    if len(lines) <= limits.CHUNK_BYTES:
        return [lines] if lines else []
    each = lines.splitlines(keepends=True)
    if max(map(len, each)) > limits.CHUNK_BYTES:
        raise over_limit("A chunk of the reply", limits.CHUNK_BYTES)
    return each


def last_chunks(finish: Finish, usage: Usage | None) -> list[Chunk]:
    # Libre WebUI needs both counts or no usage; the ledger keeps whichever there are.
    if usage and usage.input_tokens is not None and usage.output_tokens is not None:
        return [UsageReport(usage), finish]
    return [finish]


def _instance(instance_id: str) -> bytes:
    return b"x-native-provider-instance: %s\r\n" % instance_id.encode()


class NativeResponder:
    """Answers as soon as the call is admitted, since even a provider's refusal is a stream in this API."""

    def __init__(self, opening: bytes, wrap: Callable[[bytes], bytes], closing: bytes) -> None:
        self._opening = opening
        self._wrap = wrap
        self._closing = closing
        self._reply: ReplyWriter | None = None

    def begin(self, reply: ReplyWriter) -> bytes:
        self._reply = reply
        return self._opening

    def flush(self) -> bytes:
        return self._encode(self._reply.take()) if self._reply else b""

    def keep_alive(self) -> bytes:
        return b""

    def end(self, finish: Finish) -> bytes:
        before = self._opening if self._reply is None else b""
        return before + self._encode(last_chunks(finish, self._reply.usage if self._reply else None)) + self._closing

    def _encode(self, chunks: list[Chunk]) -> bytes:
        return b"".join(map(self._wrap, encode_chunks(chunks)))
