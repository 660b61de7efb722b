"""Converts a failure that the plugin reports into the one that the caller gets."""

import re
from typing import Any

from provider_bridge.apis.provider_errors import from_error, wait_in_headers
from provider_bridge.protocol.failures import Failure, event_too_large, explained, is_request_id

_UNCLASSIFIED = ("PI_AI_ERROR", "PROVIDER_ERROR")
# DSH found these in the whole error, before anything was masked. Its other codes for a response go by the status alone,
# or by any number in the message.
_TRUSTED = ("CONTEXT_WINDOW_EXCEEDED", "QUOTA")
# No provider was called, and DSH's own message is mostly names that the plugin has masked.
_FROM_DSH_ITSELF = ("MISSING_CREDENTIAL", "INVALID_CREDENTIAL", "UNSUPPORTED_OPTION", "UNSUPPORTED_REASONING_EFFORT")


def read_failure(stated: dict[str, Any]) -> Failure:
    code, message, request_id = str(stated.get("code")), stated.get("message"), stated.get("requestId")
    code = code if re.fullmatch(r"[A-Z][A-Z0-9_]{0,63}", code) else "UNKNOWN"
    if code == "EVENT_TOO_LARGE":
        return event_too_large().failure
    status = integer(stated.get("status"), 100, 599)
    if isinstance(message, str) and message and code not in _FROM_DSH_ITSELF:
        failure = _with_message(code, message, status)
    else:
        failure = explained(code)
        failure.status = status
    wait = integer(stated.get("providerRetryAfterMs"), 1) or wait_in_headers(stated.get("retryHeaders") or {})
    failure.provider_retry_after_ms = wait or failure.provider_retry_after_ms
    failure.offload_images = integer(stated.get("offloadImages"), 1)
    failure.request_id = request_id if is_request_id(request_id) else None
    return failure


def integer(value: Any, least: int, most: int = 2**50) -> int | None:
    return round(value) if type(value) in (int, float) and least <= value <= most else None


def _with_message(code: str, message: str, status: int | None) -> Failure:
    if not status and (prefix := re.match(r"([45]\d\d):? ", message)):  # pi-ai gives the status only here
        status, message = int(prefix[1]), message[prefix.end() :]
    is_reliable = code not in _UNCLASSIFIED and (code in _TRUSTED or not status)
    if (code, status) == ("CONTEXT_WINDOW_EXCEEDED", 429):  # pi-ai goes by words such as "too many tokens" alone
        is_reliable = False
    return from_error(message, (), status, code if is_reliable else None)  # the plugin masked keys
