"""Asking an endpoint which models it has, which costs no tokens."""

from typing import Any

import msgspec
import trio

from provider_bridge.protocol import limits, raw_json
from provider_bridge.protocol.failures import CallFailed, explained, over_limit
from provider_bridge.protocol.redaction import Redactor
from provider_bridge.settings.schema import RouteModel
from provider_bridge.sources.direct import provider_errors
from provider_bridge.sources.direct.curl_options import transport_failure
from provider_bridge.sources.direct.endpoint import Endpoint
from provider_bridge.sources.direct.transport import Transfer, Transport
from provider_bridge.wire.turns import in_turns

_PATIENCE_SECONDS = 10


class _Listed(msgspec.Struct):
    id: Any = None
    name: Any = None
    context_length: Any = None  # OpenRouter, Together
    context_window: Any = None  # Groq
    max_model_len: Any = None  # vLLM


class _List(msgspec.Struct):
    data: list[_Listed] | None


_LIST: msgspec.json.Decoder[_List | list[_Listed]] = msgspec.json.Decoder(_List | list[_Listed])


async def list_models(transport: Transport, endpoint: Endpoint) -> list[RouteModel]:
    """Raises CallFailed."""
    body = await _get(Transfer(transport, endpoint.url("models"), endpoint.headers(), None))
    text = Redactor(endpoint.secrets()).whole(body.decode(errors="replace"))
    try:
        listed = await in_turns(raw_json.decode(_LIST, bytearray(text, "utf-8")))
    except (msgspec.DecodeError, RecursionError):
        raise CallFailed(explained("MALFORMED_RESPONSE")) from None
    entries = listed if isinstance(listed, list) else listed.data or []
    return [_model(entry) for entry in entries if isinstance(entry.id, str) and entry.id.strip()]


def _model(entry: _Listed) -> RouteModel:
    window = entry.context_length or entry.context_window or entry.max_model_len
    return RouteModel(
        id=entry.id,
        name=entry.name if isinstance(entry.name, str) and entry.name.strip() else entry.id,
        context_window=window if type(window) is int and 0 < window <= limits.LARGEST_INTEGER else None,
    )


async def _get(transfer: Transfer) -> bytearray:
    body = bytearray()
    ended = trio.Event()

    def receive(data: bytes) -> None:
        body.extend(data)
        if transfer.error is not None or len(body) > limits.CHUNK_BYTES:
            ended.set()

    try:
        transfer.start(receive)
        with trio.move_on_after(_PATIENCE_SECONDS):
            await ended.wait()
        if len(body) > limits.CHUNK_BYTES:
            raise over_limit("The list of models", limits.CHUNK_BYTES)
        if transfer.error != 0:
            raise CallFailed(transport_failure(transfer.error) if transfer.error else explained("TIMEOUT"))
        if transfer.status() >= 300:
            raise CallFailed(provider_errors.from_status(transfer.status(), body.decode(errors="replace"), {}))
        return body
    finally:
        transfer.close()
