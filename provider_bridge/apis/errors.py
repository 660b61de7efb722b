"""A refusal or a failure as an HTTP error, which each served API words in its own shape."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from provider_bridge.protocol.failures import UNAVAILABLE, Failure, Refused

OVERFLOW = "CONTEXT_WINDOW_EXCEEDED"

_CODEX_WAIT_MS = 5000

# The status for a code, then any others that the provider's own status may be. The rest are 502.
_STATUSES = {
    OVERFLOW: (400,),
    "INVALID_REQUEST": (400, 404, 413, 422),
    "AUTH": (401, 403),
    "QUOTA": (402, 400, 403, 429),
    "RATE_LIMIT": (429,),
    "SERVER": (502, *range(500, 600)),
    "TIMEOUT": (504,),
    UNAVAILABLE: (503,),
    **dict.fromkeys(("MISSING_CREDENTIAL", "INVALID_CREDENTIAL"), (401,)),
    **dict.fromkeys(("CONTENT_FILTER", "UNSUPPORTED_REASONING_EFFORT", "UNSUPPORTED_OPTION"), (400,)),
}


class ApiError(NamedTuple):
    status: int
    code: str  # the bridge's own
    message: str
    field: str | None = None
    retry_after_ms: int | None = None
    request_id: str | None = None
    stated: Mapping[str, Any] = {}  # on a relayed call, the provider's own error object, which has the last word

    @property
    def is_final(self) -> bool:
        """No retry can help, whatever the status suggests to an SDK."""
        return self.code == "QUOTA" or self.status == 402


def refusal_error(refusal: Refused) -> ApiError:
    wait = refusal.retry_after and refusal.retry_after * 1000
    return ApiError(refusal.status, refusal.code, str(refusal), refusal.field, wait)


def failure_error(failure: Failure, stated: Mapping[str, Any]) -> ApiError:
    code, status = failure.code, failure.status or 0
    statuses = _STATUSES.get(code, (502, *range(400, 500)))
    return ApiError(
        status if status in statuses else statuses[0],
        code,
        failure.message,
        retry_after_ms=failure.provider_retry_after_ms,
        request_id=failure.request_id,
        stated={} if code == OVERFLOW else stated,  # agents compact only on the API's own wording
    )


def wait_ms(error: ApiError, headers: Mapping[bytes, bytes]) -> int | None:
    """What a caller with these headers is told to wait. Codex gives up at a rate limit that states no wait."""
    if error.retry_after_ms or error.code != "RATE_LIMIT":
        return error.retry_after_ms
    return _CODEX_WAIT_MS if any(name.startswith(b"x-codex-") for name in headers) else None
