"""From a provider's error, in any API, to a failure.

The code comes from the error's own type and code, then from its message, and last from its status. No other field is
read, because many errors echo the request. The failure's message ends with the provider's own, for the caller only:
it may quote the conversation, so a log gets `for_log`.
"""

import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

from provider_bridge.protocol import limits
from provider_bridge.protocol.failures import Failure, explained, is_request_id
from provider_bridge.protocol.records import printable
from provider_bridge.protocol.redaction import without_secrets
from provider_bridge.protocol.reply_buffer import ReplyBuffer

_SAID = " The provider said: "
_SHOWN_CHARACTERS = 400
_READ_CHARACTERS = 4096
_DEEPEST = 8
# The fields that hold a message or another layer.
_NESTED = (
    *("message", "msg", "status_msg", "error", "errors", "detail", "details"),
    *("violations", "metadata", "raw", "base_resp"),
)

# In each table the first match wins.
_CODE_BY_LABEL = {
    r"context_length_exceeded|exceed_context_size|context_window_exceeded": "CONTEXT_WINDOW_EXCEEDED",
    r"api_key_(invalid|expired)|invalid_api_key|authentication_error|unauthenticated|permission_(error|denied)": "AUTH",
    r"insufficient_(quota|balance|credit|funds)|billing_|budget_exceeded|perday": "QUOTA",
    r"rate_?limit|too_many_requests|throttling|per(minute|second)": "RATE_LIMIT",
    r"content_filter|content_policy": "CONTENT_FILTER",
    r"overloaded": "SERVER",
}
_CODE_BY_MESSAGE = {
    r"maximum (context|prompt|model) (length|size)|(exceed|(long|great|larg)er than|too (long|large) for).{0,60}context"
    r"|context.(length|window|size|limit).{0,40}(exceed|overflow|is only|of only)|(prompt|input) (is )?too long"
    r"|input token count.{0,40}exceeds|reduce the length of the messages|range of input length"
    r"|input length.{0,60}exceed|exceeded model token limit": "CONTEXT_WINDOW_EXCEEDED",
    r"(invalid|incorrect) (x-)?api.key|api.key (is )?(not valid|invalid|expired)": "AUTH",
    r"insufficient.(quota|balance|credit|funds)|exceeded your current quota|out of (credit|budget|funds)"
    r"|(quota|balance|credits?|budget)\W+(\w+\W+){0,3}(exhausted|depleted|used up|too low|exceeded)"
    r"|billing.hard.limit": "QUOTA",
    r"\brate.?limit|too many requests": "RATE_LIMIT",
}
_CODE_BY_STATUS = {
    **dict.fromkeys((400, 413, 422), "INVALID_REQUEST"),
    **dict.fromkeys((401, 403), "AUTH"),
    **dict.fromkeys(range(500, 600), "SERVER"),
    402: "QUOTA",
    429: "RATE_LIMIT",
}
# Too vague to overrule a status, but an error inside a stream may have none.
_CODE_WITHOUT_STATUS = {
    r"authentication|unauthori[sz]ed": "AUTH",
    r"resource_exhausted": "RATE_LIMIT",
    r"not_found": "HTTP_404",
    r"invalid.(request|argument|prompt)|bad.?request|request_too_large": "INVALID_REQUEST",
}
# Rejections that a setting fixes.
_FIXES = {
    r"max_(completion_)?tokens": "Check the model's maxTokens and compat.maxTokensField.",
    r"stream_options|include_usage": "Try compat.supportsUsageInStreaming: false on this route.",
    r"reasoning.summar": "Try compat.supportsReasoningSummary: false on this route.",
    r"encrypted.content is not supported": "Try compat.supportsEncryptedReasoning: false on this route.",
    r"reasoning_content": "Check compat.requiresReasoningContentOnAssistantMessages on this route.",
    r"reasoning_effort|thinking": "Check the model's reasoningEfforts and the route's compat.thinkingFormat.",
}
# Gemini and DashScope call their per-minute limits quotas too, but those pass by themselves.
_PASSING_LIMIT = r"per.?(minute|second)|retry (in|after)|try again in|#token-limit"
# Where a message starts to quote the request, as pydantic's and LiteLLM's do.
_ECHO = r"""['"](input|messages|content|prompt)['"]:|input_value=|\bmessages[:=] ?`?\["""
_DURATION = r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|[hms])[a-z]* ?"
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


def from_error(stated: Any, secrets: Sequence[str], status: int | None = None, code: str | None = None) -> Failure:
    """An error as text or as decoded JSON. One inside a stream has no `status`. `code` is one already known."""
    error = _Error()
    error.read(stated)
    status = status or error.status
    message = ": ".join(error.messages)[:_READ_CHARACTERS]
    words = re.split(_ECHO, message.lower(), maxsplit=1)[0]
    failure = explained(_code(code, " ".join(error.labels).lower(), words, status))
    failure.status = status
    failure.provider_retry_after_ms = _wait_in_words(f"retry in {error.retry_delay} {words}")
    if failure.code == "INVALID_REQUEST" and (fix := _first_match(_FIXES, words)):
        failure.message += f" {fix}"
    if shown := printable(" ".join(without_secrets(message, secrets).split())):
        failure.message += _SAID + (shown if len(shown) <= _SHOWN_CHARACTERS else f"{shown[:_SHOWN_CHARACTERS]}...")
    return failure


def from_status(status: int, body: bytes, headers: Mapping[str, str], secrets: Sequence[str]) -> Failure:
    """A response that is not a success. The names in `headers` are in lower case."""
    if 300 <= status < 400:
        failure = Failure("The provider sent a redirect, which is never followed. Correct baseURL.", f"HTTP_{status}")
    else:
        failure = from_error(body.decode(errors="replace"), secrets, status)
    failure.status = status if 100 <= status <= 599 else None
    failure.provider_retry_after_ms = wait_in_headers(headers) or failure.provider_retry_after_ms
    request_id = headers.get("x-request-id") or headers.get("x-deepseek-request-id") or headers.get("request-id", "")
    if is_request_id(request_id) and without_secrets(request_id, secrets) == request_id:
        failure.request_id = request_id
    return failure


def from_document(body: bytes, secrets: Sequence[str]) -> Failure | None:
    """JSON that came with status 200 and is no reply. None if it states no error either."""
    failure = from_error(body.decode(errors="replace"), secrets)
    return failure if _SAID in failure.message else None


def cause_of(failure: Failure, document: bytes, reply: ReplyBuffer) -> Failure:
    """A decoder's failure, or the provider's own error if the decoder found no reply because that came instead."""
    is_no_reply = failure.code in ("MALFORMED_RESPONSE", "STREAM_CLOSED") and not (reply.size or reply.usage)
    return (is_no_reply and from_document(document, reply.secrets)) or failure


def add_advice(failure: Failure, advice: str) -> None:
    own, mark, said = failure.message.partition(_SAID)
    failure.message = f"{own} {advice}{mark}{said}"


def for_log(failure: Failure) -> str:
    """The failure without the provider's words."""
    return f"{failure.message.partition(_SAID)[0]} ({failure.code})"


@dataclass
class _Error:
    """What an error says of itself, gathered from every layer that gateways have wrapped around it."""

    labels: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    status: int | None = None
    retry_delay: str = ""

    def read(self, value: Any, depth: int = 0) -> None:
        if depth > _DEEPEST:
            return
        if isinstance(value, str):
            self._read_text(value.strip(), depth)
        elif isinstance(value, list):
            for item in value[:_DEEPEST]:
                self.read(item, depth + 1)
        elif isinstance(value, dict):
            self._read_fields(value)
            for key in _NESTED:
                self.read(value.get(key), depth + 1)

    def _read_fields(self, fields: dict[str, Any]) -> None:
        for key in ("type", "code", "status", "status_code", "reason", "error_type", "quotaId"):
            if type(label := fields.get(key)) in (str, int):
                self.labels.append(str(label)[:100])
                if re.fullmatch(r"[45][0-9][0-9]", str(label)):
                    self.status = self.status or int(str(label))
        if isinstance(place := fields.get("loc"), list):  # the field that a validation error is about
            self.messages.append(".".join(str(step) for step in place if type(step) in (str, int)))
        if "flagged_input" in fields:  # OpenRouter's moderation
            self.labels.append("content_filter")
        if isinstance(delay := fields.get("retryDelay"), str):
            self.retry_delay = delay

    def _read_text(self, text: str, depth: int) -> None:
        # A gateway or an SDK passes on the provider's JSON as text, perhaps after a few words of its own.
        if start := re.match(r'([^{\[]{0,200})[\[\s]*(?=\{\s*")', text):
            self._read_text(start[1].strip(" :-\n"), depth)
            try:
                self.read(json.JSONDecoder(strict=False).raw_decode(text, start.end())[0], depth + 1)
            except (ValueError, RecursionError):  # cut off, as a body that echoes a long request is
                if message := re.search(r'"(?:message|msg|error)":\s*"((?:[^"\\]|\\.)*)"', text[:_READ_CHARACTERS]):
                    self.messages.append(message[1])
        elif text.startswith("<"):  # a proxy's web page
            self.messages += re.findall(r"(?i)<title>([^<]+)</title>", text[:_READ_CHARACTERS])[:1]
        elif text and text not in self.messages:
            self.messages.append(text)


def _code(known: str | None, labels: str, words: str, status: int | None) -> str:
    code = known or _first_match(_CODE_BY_LABEL, labels)
    if not code and status not in (401, 402):  # these two mean one thing only
        code = _first_match(_CODE_BY_MESSAGE, words)
    if code == "QUOTA" and "perday" not in labels and re.search(_PASSING_LIMIT, words):
        return "RATE_LIMIT"
    if not code and status:
        return _CODE_BY_STATUS.get(status, f"HTTP_{status}")
    return code or _first_match(_CODE_WITHOUT_STATUS, f"{labels} {words}") or "SERVER"


def _first_match(table: dict[str, str], text: str) -> str | None:
    return next((found for pattern, found in table.items() if re.search(pattern, text)), None)


def _wait_in_words(words: str) -> int | None:
    """As in "try again in 1m2.5s" or "retry after 6 seconds"."""
    stated = re.search(rf"(?:retry|try again) (?:in|after) ((?:{_DURATION}){{1,3}})", words)
    parts = re.findall(_DURATION, stated[1]) if stated else []
    return _milliseconds(sum(float(number) * _SECONDS_IN[unit] for number, unit in parts))


def wait_in_headers(headers: Mapping[str, str]) -> int | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        stated = headers.get(name, "0")
        try:
            if wait := _milliseconds(_seconds_until(stated) if ":" in stated else float(stated) * unit):
                return wait
        except (ValueError, OverflowError):
            continue
    return None


def _milliseconds(seconds: float) -> int | None:
    milliseconds = round(seconds * 1000)
    return milliseconds if 0 < milliseconds <= limits.LARGEST_INTEGER else None


def _seconds_until(date: str) -> float:
    from email.utils import parsedate_to_datetime  # slow to import, and rarely needed

    moment = parsedate_to_datetime(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
