"""Asking an endpoint which models it has, which costs no tokens."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

import trio

from provider_bridge import apis
from provider_bridge.apis import provider_errors
from provider_bridge.apis.routes import RouteModel
from provider_bridge.protocol import limits
from provider_bridge.protocol.failures import CallFailed, explained, over_limit
from provider_bridge.sources.direct.curl_options import transport_failure
from provider_bridge.sources.direct.endpoint import Endpoint
from provider_bridge.sources.direct.transport import Transfer, Transport
from provider_bridge.wire.pump import Pump

T = TypeVar("T")

_TIMEOUT_SECONDS = 10


@asynccontextmanager
async def running_transport() -> AsyncIterator[Transport]:
    """For a command that reaches providers itself, without the daemon."""
    pump = Pump()
    transport = Transport(pump)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pump.run)
        yield transport
        nursery.cancel_scope.cancel()


async def list_models(transport: Transport, endpoint: Endpoint) -> list[RouteModel]:
    """Raises CallFailed."""
    return await look_up(transport, endpoint, apis.outbound(endpoint.route.api).list_models(endpoint.route))


async def look_up(transport: Transport, endpoint: Endpoint, lookup: apis.Lookup[T]) -> T:
    """Raises CallFailed."""
    body = bytearray()
    try:
        request = next(lookup)
        while True:
            try:
                transfer = Transfer(
                    transport, endpoint.url(request.path), endpoint.headers(request.headers), request.body
                )
                body = await _get(transfer, endpoint.secrets)
            except CallFailed as error:
                request = lookup.throw(error)
            else:
                request = lookup.send(bytes(body))
    except StopIteration as end:
        result: T = end.value
        return result
    except (ValueError, RecursionError):
        stated = provider_errors.from_document(bytes(body), endpoint.secrets)
        is_about_key = stated and stated.code in ("AUTH", "QUOTA")  # any other may only mean that there is no list here
        raise CallFailed(stated if stated and is_about_key else explained("MALFORMED_RESPONSE")) from None


async def _get(transfer: Transfer, secrets: list[str]) -> bytearray:
    body = bytearray()
    ended = trio.Event()

    def receive(data: bytes) -> None:
        body.extend(data)
        if transfer.error is not None or len(body) > limits.CHUNK_BYTES:
            ended.set()

    try:
        transfer.start(receive)
        with trio.move_on_after(_TIMEOUT_SECONDS):
            await ended.wait()
        if len(body) > limits.CHUNK_BYTES:
            raise over_limit("The list of models", limits.CHUNK_BYTES)
        if transfer.error != 0:
            raise CallFailed(transport_failure(transfer.error) if transfer.error else explained("TIMEOUT"))
        if transfer.status >= 300:
            raise CallFailed(provider_errors.from_status(transfer.status, bytes(body), {}, secrets))
        return body
    finally:
        transfer.close()
