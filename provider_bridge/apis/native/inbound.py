"""Serving it: a request from its JSON, and a line of JSON for each chunk."""

import msgspec

from provider_bridge.protocol import limits
from provider_bridge.protocol.chunks import Chunk, Finish, Usage, UsageReport
from provider_bridge.protocol.failures import over_limit
from provider_bridge.protocol.parsing import parse
from provider_bridge.protocol.records import encode_lines
from provider_bridge.protocol.request_rules import validate
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps

_REQUEST = msgspec.json.Decoder(RawRequest)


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
