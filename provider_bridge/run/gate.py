"""Checks each request on a connection, and rewrites it for the daemon. No I/O.

The daemon gets a head that is built anew from what was parsed, so it cannot read a request differently from us.
"""

import hmac
import json
from http import HTTPStatus

import httptools

_HEAD_BYTES = 64 * 1024
_HTTP_2 = b"upgrade: h2c\r\n"


class Rejected(Exception):
    def __init__(self, status: int, kind: str, message: str) -> None:
        self.status, self.kind, self.message = status, kind, message

    def response(self) -> bytes:
        """An error in a shape that both OpenAI's and Anthropic's clients read."""
        body = json.dumps({"type": "error", "error": {"type": self.kind, "message": self.message}}).encode()
        head = f"HTTP/1.1 {self.status} {HTTPStatus(self.status).phrase}\r\nconnection: close\r\n"
        return f"{head}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body


class Gate:
    """The `on_` methods are the parser's."""

    def __init__(self, token: bytes, app: bytes) -> None:
        self._token = token
        self._app = app
        self._parser = httptools.HttpRequestParser(self)
        self._passed: list[bytes] = []
        self._fields: list[bytes]
        self._head_size = 0
        self.on_message_begin()

    def feed(self, data: bytes) -> bytes:
        """What to send the daemon. After Rejected, nothing more may be fed."""
        self._head_size += len(data)  # counted from outside, because the parser buffers a header until it ends
        try:
            self._parse(data)
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, Rejected):
                raise error.__context__ from None
            raise Rejected(400, "invalid_request_error", f"The request is not valid HTTP: {error}.") from None
        if self._head_size > _HEAD_BYTES:
            raise Rejected(431, "invalid_request_error", f"The headers are over {_HEAD_BYTES // 1024} KiB.")
        passed, self._passed = self._passed, []
        return b"".join(passed)

    def _parse(self, data: bytes) -> None:
        while True:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                # Java's HTTP client offers HTTP/2 unasked. The parser stops at an offer, so it starts again without.
                if _HTTP_2 not in self._fields:
                    raise Rejected(400, "invalid_request_error", "The `Upgrade` header is not supported.") from None
                self._fields = [field for field in self._fields if field != _HTTP_2]
                self._fields.append(b"x-api-key: %s\r\n" % self._token)  # which the request has been checked for
                data = self._head() + data[upgrade.args[0] :]
                self._parser = httptools.HttpRequestParser(self)

    def _head(self) -> bytes:
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self._target, version, b"".join(self._fields))

    def close(self) -> None:
        del self._parser  # it refers back to us

    def on_message_begin(self) -> None:
        self._target = b""
        self._fields = []
        self._has_token = self._has_app = self._is_chunked = False

    def on_url(self, url: bytes) -> None:
        self._target += url

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name in (b"authorization", b"x-api-key"):
            self._has_token |= hmac.compare_digest(value.strip().rpartition(b" ")[2], self._token)
            return
        self._has_app |= name == b"x-bridge-app"
        self._is_chunked |= name == b"transfer-encoding"
        self._fields.append(b"%s: %s\r\n" % (name, value))

    def on_headers_complete(self) -> None:
        if not self._has_token:
            message = "Send the token that `provider-bridge run` put in OPENAI_API_KEY and ANTHROPIC_AUTH_TOKEN."
            raise Rejected(401, "authentication_error", message)
        if self._target.partition(b"?")[0] == b"/messages":  # Vercel's SDK expects ANTHROPIC_BASE_URL to end in /v1
            self._target = b"/v1" + self._target
        if not self._target.startswith(b"/v1/"):
            raise Rejected(404, "not_found_error", "`provider-bridge run` serves only paths that start with /v1/.")
        if self._app and not self._has_app:
            self._fields.append(b"x-bridge-app: %s\r\n" % self._app)
        if not self._parser.should_upgrade():
            self._passed.append(self._head())
        self._head_size = 0

    def on_body(self, body: bytes) -> None:
        self._head_size = 0
        if body:
            self._passed.append(b"%x\r\n%s\r\n" % (len(body), body) if self._is_chunked else body)

    def on_message_complete(self) -> None:
        if self._is_chunked and not self._parser.should_upgrade():
            self._passed.append(b"0\r\n\r\n")
