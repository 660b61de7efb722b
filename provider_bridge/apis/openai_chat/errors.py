"""Errors in OpenAI's shape, which Responses shares."""

from typing import Any

from provider_bridge.apis.errors import OVERFLOW, ApiError
from provider_bridge.protocol.records import encode

# Those that clients act on. The rest are the bridge's own, in lower case.
_CODES = {
    OVERFLOW: "context_length_exceeded",
    "AUTH": "invalid_api_key",
    "QUOTA": "insufficient_quota",
    "RATE_LIMIT": "rate_limit_exceeded",
    "SERVER": "server_error",
    "UNKNOWN_MODEL": "model_not_found",
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(error: ApiError) -> dict[str, Any]:
    kind = _TYPES.get(error.status, "server_error" if error.status >= 500 else "invalid_request_error")
    # Some clients know overflow only by these words.
    opening = "This model's maximum context length is exceeded. " if error.code == OVERFLOW else ""
    fields = {
        "message": opening + error.message,
        "type": "insufficient_quota" if error.is_final else kind,
        "param": error.field,
        "code": _CODES.get(error.code, error.code.lower()),
    }
    return {"error": {**fields, **error.stated}}


def error_event(error: ApiError) -> bytes:
    return b"data: %s\n\n" % encode(error_body(error))
