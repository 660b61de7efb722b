"""One call on a direct route."""

from provider_bridge.apis import Decoder, ProviderRequest, provider_errors
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.sources import Sink
from provider_bridge.sources.direct.curl_options import transport_failure
from provider_bridge.sources.direct.endpoint import Endpoint
from provider_bridge.sources.direct.transport import Transfer, Transport

_COMPLAINT_BYTES = 16 * 1024


class DirectStream:
    def __init__(
        self, transport: Transport, endpoint: Endpoint, request: ProviderRequest, decoder: Decoder, reply: ReplyWriter
    ) -> None:
        self.revision = endpoint.revision
        reply.secrets = endpoint.secrets()
        self._reply = reply
        self._decoder = decoder
        self._transfer = Transfer(transport, endpoint.url(request.path), endpoint.headers(), request.body)
        self._status = 0
        self._complaint = b""

    async def start(self, sink: Sink) -> None:
        self._transfer.start(lambda data: sink.advance(self._receive, data))

    def pause(self) -> None:
        self._transfer.pause()

    def resume(self) -> None:
        self._transfer.resume()

    def close(self) -> None:
        self._transfer.close(linger=self._reply.finish is not None)

    def _receive(self, data: bytes) -> None:
        error = self._transfer.error
        self._status = self._status or self._transfer.status()
        if self._status >= 300:
            self._receive_complaint(data)
            return
        self._decoder.feed(data)
        if error is None or self._reply.finish:
            return
        if error and not self._decoder.has_finish_reason:
            raise CallFailed(transport_failure(error))
        self._decoder.end()

    def _receive_complaint(self, data: bytes) -> None:
        self._complaint += data
        if self._transfer.error is not None or len(self._complaint) > _COMPLAINT_BYTES:
            body = self._complaint.decode(errors="replace")
            failure = provider_errors.from_status(self._status, body, self._transfer.headers())
            if failure.request_id and any(secret in failure.request_id for secret in self._reply.secrets):
                failure.request_id = None
            raise CallFailed(failure)
