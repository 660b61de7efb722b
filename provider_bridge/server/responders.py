"""A reply in one of the served APIs, over HTTP.

The status line waits for the provider's first words, so that its refusal can be a real HTTP error.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import islice
from typing import Any
from urllib.parse import quote

from provider_bridge.apis import Encoder, Inbound
from provider_bridge.apis.errors import ApiError, failure_error, wait_ms
from provider_bridge.apis.incoming import IncomingRequest
from provider_bridge.apis.relay import Relay
from provider_bridge.protocol.assembling import Assembler
from provider_bridge.protocol.chunks import Finish
from provider_bridge.protocol.records import encode
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.sequence import Sequence
from provider_bridge.server.http_requests import HttpRequest
from provider_bridge.server.http_responses import header_lines, json_response, stream_head, stream_piece

_NAMES_SHOWN = 40


def error_response(http: HttpRequest, api: Inbound, error: ApiError, headers: Mapping[str, str]) -> bytes:
    fields = {**headers, "x-bridge-code": error.code}
    if wait := wait_ms(error, http.headers):
        fields |= {"retry-after": str(-(-wait // 1000)), "retry-after-ms": str(wait)}
    if error.request_id:
        fields |= {"x-request-id": error.request_id, "request-id": error.request_id}
    if error.is_final:
        fields["x-should-retry"] = "false"
    return json_response(http, error.status, encode(api.error_body(error)), header_lines(fields))


class _ApiResponder(ABC):
    def __init__(self, http: HttpRequest, api: Inbound, headers: Mapping[str, str]) -> None:
        self._http = http
        self._api = api
        self._headers = headers
        self._is_streaming = False

    def begin(self, reply: Any) -> bytes:
        self._reply = reply
        return b""

    def keep_alive(self) -> bytes:
        return b""

    def end(self, finish: Finish) -> bytes:
        if not finish.reason.failure:
            return self._succeed(finish)
        error = failure_error(finish.reason.failure, self._stated_error())
        if self._is_streaming:
            return self._stream_last(self._error_event(error))
        return error_response(self._http, self._api, error, self._headers)

    @abstractmethod
    def _succeed(self, finish: Finish) -> bytes: ...

    @abstractmethod
    def _error_event(self, error: ApiError) -> bytes: ...

    def _stated_error(self) -> Mapping[str, Any]:
        return {}

    def _whole(self, body: bytes) -> bytes:
        return json_response(self._http, 200, body, header_lines(self._headers))

    def _stream(self, events: bytes) -> bytes:
        if not events:
            return b""
        if self._is_streaming:
            return stream_piece(self._http, events)
        self._is_streaming = True
        headers = header_lines(self._headers) + b"cache-control: no-cache\r\n"
        return stream_head(self._http, b"text/event-stream", headers) + stream_piece(self._http, events)

    def _stream_last(self, events: bytes) -> bytes:
        return self._stream(events) + stream_piece(self._http, b"")


class RelayResponder(_ApiResponder):
    def __init__(self, http: HttpRequest, api: Inbound, relay: Relay) -> None:
        super().__init__(http, api, relay.headers)
        self._relay = relay

    def flush(self) -> bytes:
        return self._stream(self._relay.take()) if self._relay.incoming.is_streamed else b""

    def _succeed(self, finish: Finish) -> bytes:
        return self._stream_last(b"") if self._is_streaming else self._whole(self._relay.take())

    def _error_event(self, error: ApiError) -> bytes:
        return self._relay.error_event(error)

    def _stated_error(self) -> Mapping[str, Any]:
        return self._relay.stated_error


class TranslatingResponder(_ApiResponder):
    _reply: ReplyWriter

    def __init__(
        self, http: HttpRequest, api: Inbound, incoming: IncomingRequest, encoder: Encoder, dropped_hints: list[str]
    ) -> None:
        super().__init__(http, api, {})
        self._incoming = incoming
        self._dropped_hints = dropped_hints
        self._encoder = encoder
        self._blocks = Sequence(encoder) if incoming.is_streamed else Assembler()

    def begin(self, reply: ReplyWriter) -> bytes:
        for name in (*self._dropped_hints, *reply.dropped):
            self._incoming.drop(self._api.FIELD_NAMES.get(name, name))
        if names := self._incoming.dropped:  # the caller chose some, so they are escaped and bounded
            shown = (quote(name[:60], safe="[]") for name in islice(names, _NAMES_SHOWN))
            self._headers = {"x-bridge-dropped": ", ".join(shown)}
        return super().begin(reply)

    def flush(self) -> bytes:
        if isinstance(self._blocks, Assembler):
            self._blocks.add(self._reply.take())
            return b""
        finish = self._reply.finish
        is_cut_off = finish is not None and finish.reason.kind == "max-tokens"
        return self._stream(self._blocks.feed(self._reply.take(), is_cut_off))

    def keep_alive(self) -> bytes:
        return b"" if isinstance(self._blocks, Assembler) else self._stream(self._encoder.keep_alive())

    def _succeed(self, finish: Finish) -> bytes:
        if isinstance(self._blocks, Assembler):
            return self._whole(encode(self._encoder.whole(*self._blocks.result(finish), self._reply.usage)))
        return self._stream_last(self._encoder.finish(finish, self._reply.usage))

    def _error_event(self, error: ApiError) -> bytes:
        return self._encoder.error(error)

    def _stream(self, events: bytes) -> bytes:
        return super()._stream(events if self._is_streaming or not events else self._encoder.start() + events)
