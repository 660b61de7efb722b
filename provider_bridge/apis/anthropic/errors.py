"""Errors in Anthropic's shape."""

import re
from typing import Any

from provider_bridge.apis.errors import OVERFLOW, ApiError
from provider_bridge.protocol.records import encode

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
# How Anthropic, OpenAI, DeepSeek, vLLM, llama.cpp, xAI and Gemini state the two sizes of an overflow.
_SENT = r"(?:too long:|resulted in|requested(?: about)?|request (?:has|contains)|request|token count) \(?(\d+)"
_ALLOWED = r"(?:tokens >|(?:context|prompt) (?:length|size)(?: is| of)?|tokens allowed) \(?(\d+)"


def error_body(error: ApiError) -> dict[str, Any]:
    kind = _TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    message = f"{_too_long(error.message)}. {error.message}" if error.code == OVERFLOW else error.message
    fields = {"type": "billing_error" if error.is_final else kind, "message": message}
    return {"type": "error", "error": {**fields, **error.stated}, "request_id": error.request_id}


def error_event(error: ApiError) -> bytes:
    return b"event: error\ndata: %s\n\n" % encode(error_body(error))


def _too_long(message: str) -> str:
    """Claude Code compacts on these words, and takes from the numbers how much has to go."""
    sent, allowed = (re.search(pattern, message.replace(",", "")) for pattern in (_SENT, _ALLOWED))
    if sent and allowed and int(sent[1]) > int(allowed[1]):
        return f"prompt is too long: {sent[1]} tokens > {allowed[1]} maximum"
    return "prompt is too long"
