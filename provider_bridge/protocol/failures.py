"""The two ways a call goes wrong: it is refused before its stream, or its stream ends in a failure."""

import re

from provider_bridge.errors import BridgeError
from provider_bridge.protocol import limits
from provider_bridge.protocol.records import Record

PROVIDER_CHANGED = "NATIVE_PROVIDER_CHANGED"
STREAM_FAILED = "NATIVE_PROVIDER_STREAM_FAILED"
UNAVAILABLE = "CORDIS_UNAVAILABLE"


class Refused(BridgeError):
    """The daemon turned a request down, and no provider saw it."""

    def __init__(
        self, status: int, code: str, message: str, retry_after: int | None = None, field: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after  # seconds
        self.field = field  # of the request, where one is the cause


def malformed(message: str, field: str | None = None) -> Refused:
    return Refused(400, "INVALID_REQUEST", message, field=field)


def too_large(what: str, limit: int) -> Refused:
    return Refused(413, "REQUEST_TOO_LARGE", f"{what} is over the limit of {limit // limits.MIB} MiB.")


def busy(message: str) -> Refused:
    return Refused(503, "NO_CAPACITY", message, retry_after=1)


class Failure(Record):
    message: str
    code: str
    status: int | None = None
    provider_retry_after_ms: int | None = None
    request_id: str | None = None
    offload_images: int | None = None


def is_request_id(stated: object) -> bool:
    """An id and not a sentence, which might quote something."""
    return isinstance(stated, str) and bool(re.fullmatch(r"[\w.:=/+-]{1,200}", stated, re.ASCII))


class CallFailed(BridgeError):
    """A call ended in an error finish."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"{failure.message} ({failure.code})")
        self.failure = failure
        self.code = failure.code


def failed(code: str, message: str) -> CallFailed:
    return CallFailed(Failure(message, code))


def over_limit(what: str, limit: int) -> CallFailed:
    return failed(STREAM_FAILED, f"{what} is over the limit of {limit // limits.MIB} MiB.")


def event_too_large() -> CallFailed:
    return over_limit("An event from the provider", limits.CHUNK_BYTES)


# A provider's own words may quote a key or the conversation, so callers get these instead.
_EXPLANATIONS = {
    "AUTH": "The provider did not accept the API key. Check the key and what it may use.",
    "QUOTA": "The account's quota or balance is used up.",
    "RATE_LIMIT": "The provider is limiting the rate of calls. Try again shortly.",
    "CONTEXT_WINDOW_EXCEEDED": "The conversation is longer than the model's context window. Shorten or compact it.",
    "INVALID_REQUEST": "The provider rejected the request.",
    "SERVER": "The provider had an internal error. Try again.",
    "TRANSPORT": "The connection to the provider failed. Check its address and the network.",
    "TIMEOUT": "The provider went silent for too long.",
    "STREAM_CLOSED": "The provider's reply stopped before its end.",
    "MALFORMED_RESPONSE": "The provider's reply could not be read.",
    "EMPTY_RESPONSE": "The model finished without saying anything.",
    "CONTENT_FILTER": "The provider's content filter stopped the reply.",
    "MISSING_CREDENTIAL": "The provider has no API key. Add one in DSH's model settings.",
    "INVALID_CREDENTIAL": "The provider's API key holds characters that cannot be sent. Enter it again.",
    "UNSUPPORTED_REASONING_EFFORT": "The model does not offer that reasoning effort.",
    "UNSUPPORTED_OPTION": (
        "DSH's adapter for this provider does not support an option of the request, such as `stop` sequences. "
        "Leave it out, or use a direct route."
    ),
    "ABORTED": "The call was cancelled.",
    "HTTP_404": "The provider knows no such model or address. Check the model's id and the base URL.",
    "READER_STALLED": "The reply was cut off, because the caller fell too far behind and stopped reading it.",
    PROVIDER_CHANGED: "The provider's settings or key changed while the call ran. Send it again.",
}


def explained(code: str) -> Failure:
    return Failure(_EXPLANATIONS.get(code, "The provider did not complete the call."), code)
