"""HTTP requests from bytes, with no I/O."""

from collections import deque

import httptools

from provider_bridge.apis.routes import LIST_HEADERS
from provider_bridge.protocol import limits
from provider_bridge.protocol.failures import Refused, malformed, too_large

_HEAD_BYTES = 64 * 1024
_LISTS = [name.encode() for name in LIST_HEADERS]


class HttpRequest:
    def __init__(self) -> None:
        self.method = b""  # set once the head is whole
        self.target = b""
        self.path = b""
        self.headers: dict[bytes, bytes] = {}
        self.body = bytearray()
        self.is_modern = True  # HTTP/1.0 has no chunked replies
        self.keep_alive = False
        self.is_whole = False

    def take_body(self) -> bytearray:
        """So that the body is freed once the provider has its copy."""
        body, self.body = self.body, bytearray()
        return body

    def check_size(self) -> None:
        if max(len(self.body), int(self.headers.get(b"content-length", 0))) > limits.REQUEST_BYTES:
            raise too_large("The request", limits.REQUEST_BYTES)

    def check_type(self) -> None:
        media_type, _, parameter = self.headers.get(b"content-type", b"").lower().replace(b" ", b"").partition(b";")
        if (
            media_type != b"application/json"
            or parameter not in (b"", b"charset=utf-8", b'charset="utf-8"')
            or self.headers.get(b"content-encoding", b"identity") != b"identity"
        ):
            raise Refused(415, "UNSUPPORTED_MEDIA_TYPE", "`Content-Type` must be application/json, in plain UTF-8.")


class HttpRequests:
    """Requests join `arrived` as soon as their head is whole; the `on_` methods are the parser's."""

    def __init__(self) -> None:
        self.arrived: deque[HttpRequest] = deque()
        self._parser = httptools.HttpRequestParser(self)
        self._current = HttpRequest()
        self._head_size = 0
        self._bytes_since_progress = 0

    def feed(self, data: bytes) -> None:
        # The parser buffers a header until it ends, so an endless one has to be caught from outside.
        self._bytes_since_progress += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            raise malformed("The `Upgrade` header is not supported. Use plain HTTP/1.1.") from None
        except httptools.HttpParserError as error:
            raise malformed(f"The request is not valid HTTP: {error}.") from None
        if max(self._head_size, self._bytes_since_progress) > _HEAD_BYTES:
            raise Refused(431, "REQUEST_TOO_LARGE", f"The headers are over the limit of {_HEAD_BYTES // 1024} KiB.")

    def close(self) -> None:
        del self._parser  # it refers back to us, and the collector should not be needed for every connection

    def on_url(self, url: bytes) -> None:
        self._head_size += len(url)
        self._current.target += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_size += len(name) + len(value)
        if not self._current.method:  # not a trailer
            headers, name = self._current.headers, name.lower()
            headers[name] = b"%s,%s" % (headers[name], value) if name in headers and name in _LISTS else value

    def on_headers_complete(self) -> None:
        self._current.method = self._parser.get_method()
        self._current.path = self._current.target.partition(b"?")[0]
        self._current.is_modern = self._parser.get_http_version() == "1.1"
        self._current.keep_alive = self._current.is_modern and self._parser.should_keep_alive()
        self.arrived.append(self._current)

    def on_body(self, body: bytes) -> None:
        self._bytes_since_progress = 0
        self._current.body += body

    def on_message_complete(self) -> None:
        self._current.is_whole = True
        self._current = HttpRequest()
        self._bytes_since_progress = 0
        if self._head_size <= _HEAD_BYTES:
            self._head_size = 0
