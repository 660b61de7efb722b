"""Checks each request on a connection, and rewrites it for the daemon. No I/O.

The daemon gets a head that is built anew from what was parsed, so it cannot read a request differently from us.
"""

import hmac
import json
from http import HTTPStatus

import httptools

_HEAD_BYTES = 64 * 1024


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
        self._head_size = 0
        self.on_message_begin()

    def feed(self, data: bytes) -> bytes:
        """What to send the daemon. After Rejected, nothing more may be fed."""
        self._head_size += len(data)  # counted from outside, because the parser buffers a header until it ends
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            raise Rejected(400, "invalid_request_error", "The `Upgrade` header is not supported.") from None
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, Rejected):
                raise error.__context__ from None
            raise Rejected(400, "invalid_request_error", f"The request is not valid HTTP: {error}.") from None
        if self._head_size > _HEAD_BYTES:
            raise Rejected(431, "invalid_request_error", f"The headers are over {_HEAD_BYTES // 1024} KiB.")
        passed, self._passed = self._passed, []
        return b"".join(passed)

    def close(self) -> None:
        del self._parser  # it refers back to us

    def on_message_begin(self) -> None:
        self._target = b""
        self._fields: list[bytes] = []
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
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        self._passed += (b"%s %s HTTP/%s\r\n" % (method, self._target, version), *self._fields, b"\r\n")
        self._head_size = 0

    def on_body(self, body: bytes) -> None:
        self._head_size = 0
        if body:
            self._passed.append(b"%x\r\n%s\r\n" % (len(body), body) if self._is_chunked else body)

    def on_message_complete(self) -> None:
        if self._is_chunked:
            self._passed.append(b"0\r\n\r\n")
