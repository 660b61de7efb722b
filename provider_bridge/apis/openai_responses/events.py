"""The response object and the events around it, for a translated reply and for the failure of a relayed one."""

import os
import time
from collections.abc import Mapping
from typing import Any

from msgspec import Raw

from provider_bridge.apis.errors import ApiError
from provider_bridge.apis.openai_shared import error_body
from provider_bridge.protocol import limits
from provider_bridge.protocol.raw_json import on_one_line
from provider_bridge.protocol.records import encode

ID_MARK = "_bridge_"  # in every id that the bridge makes, which no provider would know
DONE = b"data: [DONE]\n\n"

# A stream has the settings three times, so longer `instructions` or `tools` would take several times their size.
_LONGEST_SETTING = limits.MIB

# Strict clients want every field to be there.
_DEFAULTS: dict[str, Any] = {
    "object": "response",
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "truncation": "disabled",
    "service_tier": "default",
    "metadata": {},
    **dict.fromkeys(("temperature", "top_p"), 1),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "top_logprobs"), 0),
    **dict.fromkeys(("store", "background"), False),
    **dict.fromkeys(("instructions", "reasoning", "max_output_tokens", "max_tool_calls", "previous_response_id")),
    **dict.fromkeys(("safety_identifier", "prompt_cache_key")),
}
_OUTCOME: dict[str, Any] = {"output": [], **dict.fromkeys(("completed_at", "error", "incomplete_details", "usage"))}


def new_id(prefix: str) -> str:
    return f"{prefix}{ID_MARK}{os.urandom(12).hex()}"


class Events:
    def __init__(self, settings: Mapping[str, Any], sequence_number: int = 0) -> None:
        self.sequence_number = sequence_number
        # Encoded at once, since the settings may hold on to the request's whole body.
        stated = {name: Raw(json) for name, value in settings.items() if len(json := encode(value)) <= _LONGEST_SETTING}
        fields = {"id": new_id("resp"), "created_at": int(time.time()), **_DEFAULTS, **stated}
        self._settings = on_one_line(encode(fields))[:-1]

    def response(self, status: str, **outcome: Any) -> Raw:
        return Raw(b"%s,%s" % (self._settings, memoryview(encode({"status": status, **_OUTCOME, **outcome}))[1:]))

    def event(self, kind: str, **fields: Any) -> bytes:
        data = encode({"type": kind, "sequence_number": self.sequence_number, **fields})
        self.sequence_number += 1
        return b"event: %s\ndata: %s\n\n" % (kind.encode(), data)

    def failure(self, error: ApiError, **outcome: Any) -> bytes:
        """The SDKs raise only at an event that has `error`, and Codex reads only `response.failed`."""
        stated = error_body(error)["error"]
        code, message = str(stated["code"]), stated["message"]
        if error.retry_after_ms:  # a stream has no header for it, so Codex looks for these words
            message = f"Please try again in {error.retry_after_ms / 1000:.3f}s. {message}"
        fields = {"code": code, "message": message}
        return (
            self.event("error", **fields, param=stated["param"], error=stated | fields)
            + self.event("response.failed", response=self.response("failed", error=fields, **outcome))
            + DONE
        )
