"""From a provider's complaint to a failure code. Its words are only searched, never passed on."""

import re
import time
from datetime import UTC
from typing import Any

from provider_bridge.protocol import limits
from provider_bridge.protocol.failures import Failure, explained, is_request_id

_OUT_OF_FUNDS = (
    r"insufficient.(quota|balance|credit|funds)|exceeded your current quota|out of (credit|budget|funds)"
    r"|(quota|balance|credits?|budget)\W+(\w+\W+){0,3}(exhausted|depleted|used up|too low|exceeded)|billing.hard.limit"
)
# Gemini calls its per-minute limits quotas too, but those pass by themselves.
_PASSING_LIMIT = r"per.?(minute|second)|retry (in|after)|try again in"
_OVERFLOW = (
    r"context.(length|window|size|limit)|(prompt|input|request) (is )?too (long|large) for|(prompt|input) is too long"
    r"|maximum (prompt|model) length|input token count.{0,40}exceeds|reduce the length of the messages"
    r"|input length|exceeded model token limit"
)
# Rejections that a setting fixes: what the provider mentions, and what to tell the user.
_FIXES = {
    r"max_(completion_)?tokens": "It mentions the output cap: check the model's maxTokens and compat.maxTokensField.",
    r"stream_options|include_usage": "Try compat.supportsUsageInStreaming: false on this route.",
    r"reasoning_content": "Check compat.requiresReasoningContentOnAssistantMessages on this route.",
    r"reasoning_effort|thinking": "Check the model's reasoningEfforts and the route's compat.thinkingFormat.",
    r"temperature": "It mentions the temperature.",
    r"\btools?\b": "It mentions tools: the model may not support them.",
    r"\bmodel\b": "It mentions the model: check its id.",
}
_STATUS_OF_WORDS = {r"rate.?limit": 429, r"authentication|api.key|unauthori[sz]ed": 401, r"invalid.request": 400}
_SEARCHED_CHARACTERS = 16_384


def from_status(status: int, body: str, headers: dict[str, str]) -> Failure:
    failure = _classify(status, body[:_SEARCHED_CHARACTERS].lower())
    failure.status = status if 100 <= status <= 599 else None
    failure.provider_retry_after_ms = _retry_delay(headers)
    request_id = headers.get("x-request-id") or headers.get("x-deepseek-request-id") or headers.get("request-id", "")
    failure.request_id = request_id if is_request_id(request_id) else None
    return failure


def from_event(error: Any) -> Failure:
    """An error inside a stream that began with status 200."""
    words = str(error)[:_SEARCHED_CHARACTERS].lower()
    if stated := re.search(r"'(?:code|status|status_code)': '?([45]\d\d)\b", words):
        failure = _classify(int(stated[1]), words)
        failure.status = int(stated[1])
        return failure
    guesses = (status for pattern, status in {_OVERFLOW: 400, **_STATUS_OF_WORDS}.items() if re.search(pattern, words))
    return _classify(next(guesses, 500), words)


def _classify(status: int, words: str) -> Failure:
    if status == 400 and re.search(_OVERFLOW, words):
        return explained("CONTEXT_WINDOW_EXCEEDED")
    if status != 401 and (status == 402 or (re.search(_OUT_OF_FUNDS, words) and not re.search(_PASSING_LIMIT, words))):
        return explained("QUOTA")
    if status in (401, 403):
        return explained("AUTH")
    if status == 429:
        return explained("RATE_LIMIT")
    if status in (400, 413):
        failure = explained("INVALID_REQUEST")
        failure.message += next((f" {fix}" for mention, fix in _FIXES.items() if re.search(mention, words)), "")
        return failure
    if 300 <= status < 400:
        return Failure("The provider redirected the call, which is never followed. Correct baseURL.", f"HTTP_{status}")
    return explained("SERVER" if 500 <= status < 600 else f"HTTP_{status}")


def _retry_delay(headers: dict[str, str]) -> int | None:
    stated = headers.get("retry-after", "0")
    try:
        milliseconds = round((_seconds_until(stated) if ":" in stated else float(stated)) * 1000)
    except (ValueError, OverflowError):
        return None
    return milliseconds if 0 < milliseconds <= limits.LARGEST_INTEGER else None


def _seconds_until(date: str) -> float:
    from email.utils import parsedate_to_datetime  # slow to import, and rarely needed

    moment = parsedate_to_datetime(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
