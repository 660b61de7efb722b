"""One call on a direct route."""

from provider_bridge.apis import Decoder, ProviderRequest, provider_errors
from provider_bridge.apis.relay import PASSED_HEADERS, Relay
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.reply_buffer import ReplyBuffer
from provider_bridge.sources import Feed
from provider_bridge.sources.direct.curl_options import transport_failure
from provider_bridge.sources.direct.endpoint import Endpoint
from provider_bridge.sources.direct.transport import Transfer, Transport

_ERROR_BYTES = 16 * 1024


class DirectStream:
    def __init__(
        self, transport: Transport, endpoint: Endpoint, request: ProviderRequest, decoder: Decoder, reply: ReplyBuffer
    ) -> None:
        self.reply = reply
        self._decoder = decoder
        self._advice = request.advice
        self._transfer = Transfer(
            transport, endpoint.url(request.path), endpoint.headers(request.headers), request.body
        )
        self._is_accepted = self._may_be_error = False
        self._error_body = b""

    async def start(self, feed: Feed) -> None:
        self._transfer.start(feed)

    def pause(self) -> None:
        self._transfer.pause()

    def resume(self) -> None:
        self._transfer.resume()

    def close(self) -> None:
        self._transfer.close(linger=self.reply.finish is not None)

    def decode(self, data: bytes) -> None:
        try:
            self._decode(data)
        except CallFailed as error:
            failure = error.failure
            if self._may_be_error:
                failure = provider_errors.cause_of(failure, self._error_body, self.reply)
            if advice := self._advice.get(failure.code):
                provider_errors.add_advice(failure, advice)
            raise CallFailed(failure) from None

    def _decode(self, data: bytes) -> None:
        error = self._transfer.error
        if not self._is_accepted:
            if isinstance(self.reply, Relay):
                self.reply.keep_headers(self._transfer.headers(PASSED_HEADERS))
            if self._transfer.status >= 300:
                self._read_error(data)
                return
            self._is_accepted = self._may_be_error = True
        if self._may_be_error:  # some gateways send theirs as JSON with status 200
            self._error_body = (self._error_body + data[:_ERROR_BYTES]).lstrip()
            self._may_be_error = self._error_body[:1] in b"{" and len(self._error_body) < _ERROR_BYTES
        self._decoder.feed(data)
        if error is None or self.reply.finish:
            return
        if error and not self._decoder.has_finish_reason:
            raise CallFailed(transport_failure(error))
        self._decoder.end()

    def _read_error(self, data: bytes) -> None:
        self._error_body += data
        if self._transfer.error is not None or len(self._error_body) > _ERROR_BYTES:
            if isinstance(self.reply, Relay):
                self.reply.keep_error(self._error_body)
            headers = self._transfer.headers()
            raise CallFailed(
                provider_errors.from_status(self._transfer.status, self._error_body, headers, self.reply.secrets)
            )
