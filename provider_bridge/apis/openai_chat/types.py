"""What OpenAI-compatible endpoints send, typed loosely enough for all of them.

Through DSH, an event with choices has only the fields that bundle_template/chat-events.js lists.
"""

from typing import Any

import msgspec

from provider_bridge.apis.lenient import lenient_decoder


class Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class CallFragment(msgspec.Struct, gc=False):
    index: int | str | None = None
    id: str | int | None = None
    function: Function | None = None
    extra_content: Any = None


class Delta(msgspec.Struct, gc=False):
    content: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_text: Any = None  # GitHub Copilot's
    reasoning_details: Any = None
    refusal: str | None = None
    tool_calls: list[CallFragment] | None = None
    function_call: Function | None = None


class Choice(msgspec.Struct, gc=False):
    delta: Delta | None = None
    finish_reason: str | None = None
    native_finish_reason: Any = None  # what OpenRouter was told
    message: Delta | None = None
    usage: Any = None
    error: Any = None


class Event(msgspec.Struct, gc=False):
    choices: list[Choice] | None = None
    usage: Any = None
    error: Any = None
    x_groq: Any = None
    # vLLM sends an error with no `error` around it.
    message: Any = None
    code: Any = None


def _without_empty_parts(fields: dict[str, Any]) -> dict[str, Any]:
    """Some servers write a part that is absent as "", [] or {}, whatever its type."""
    parts = ("choices", "delta", "message", "tool_calls", "function_call", "function")
    return {key: value for key, value in fields.items() if value or key not in parts}


decode_quickly = msgspec.json.Decoder(Event).decode
decode_leniently = lenient_decoder(Event, _without_empty_parts)
