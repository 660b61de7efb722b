"""HTTP responses as bytes, with no I/O."""

from collections.abc import Mapping
from http import HTTPStatus

from provider_bridge.server.http_requests import HttpRequest

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"

_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


def header_lines(headers: Mapping[str, str]) -> bytes:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode("latin-1")


def json_response(request: HttpRequest, status: int, body: bytes, headers: bytes = b"") -> bytes:
    return _head(request, status, b"application/json", b"%scontent-length: %d\r\n" % (headers, len(body))) + body


def stream_head(request: HttpRequest, content_type: bytes, headers: bytes) -> bytes:
    return _head(request, 200, content_type, headers + b"transfer-encoding: chunked\r\n" * request.is_modern)


def stream_piece(request: HttpRequest, data: bytes) -> bytes:
    """An empty one ends the stream."""
    return b"%x\r\n%s\r\n" % (len(data), data) if request.is_modern else data


def _head(request: HttpRequest, status: int, content_type: bytes, headers: bytes) -> bytes:
    closing = b"" if request.keep_alive else b"connection: close\r\n"
    phrase = _PHRASES.get(status, b"Error")
    return b"HTTP/1.1 %d %s\r\ncontent-type: %s\r\n%s%s\r\n" % (status, phrase, content_type, headers, closing)
