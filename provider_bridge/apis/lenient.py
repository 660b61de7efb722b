"""Decoding what msgspec refuses: half characters, broken UTF-8, NaN, or events in an array or on lines of their own."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from provider_bridge.protocol.failures import CallFailed, explained

T = TypeVar("T")

QUICK_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)  # after these, try the lenient way


def lenient_decoder(
    event_type: type[T], object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> Callable[[bytes], list[T]]:
    decoder = json.JSONDecoder(strict=False, parse_constant=lambda _: None, object_hook=object_hook)

    def decode(payload: bytes) -> list[T]:
        text, at, values = payload.decode(errors="replace").strip(), 0, []
        try:
            while at < len(text):
                value, at = decoder.raw_decode(text, at)
                values += value if isinstance(value, list) else [value]
                while text[at : at + 1].isspace():
                    at += 1
            return [msgspec.convert(value, event_type) for value in values if value is not None]
        except (ValueError, RecursionError, msgspec.ValidationError):
            raise CallFailed(explained("MALFORMED_RESPONSE")) from None

    return decode
