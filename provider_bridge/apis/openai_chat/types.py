"""What OpenAI-compatible endpoints send, typed loosely enough for all of them."""

from typing import Any

import msgspec

from provider_bridge.apis.lenient import lenient_decoder
from provider_bridge.protocol.chunks import Usage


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


def merge_usage(so_far: dict[str, Any], reported: dict[str, Any]) -> dict[str, Any]:
    """Some servers count in several events, and write zero for what they do not repeat."""
    so_far |= {key: count for key, count in reported.items() if count or key not in so_far}
    return so_far


def read_usage(reported: Any) -> Usage | None:
    """Counts that do not overlap. OpenAI's prompt count includes the cached tokens."""
    prompt = _count(reported, "prompt_tokens", "input_tokens")
    output = _count(reported, "completion_tokens", "output_tokens")
    if not prompt and not output:  # some servers fill in zeros when they did not count
        return None
    total = _count(reported, "total_tokens")
    cache_read = _count(
        reported, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens",
        "cache_read_input_tokens", "input_tokens_details.cached_tokens",
    )  # fmt: skip
    cache_write = _count(
        reported, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens",
        "input_tokens_details.cache_write_tokens",
    )  # fmt: skip
    reasoning = _count(
        reported, "completion_tokens_details.reasoning_tokens", "reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
    )  # fmt: skip
    cached = (cache_read or 0) + (cache_write or 0)
    uncounted = total - prompt - output if total and prompt and output is not None else 0
    if prompt is not None and cached <= prompt and cached != uncounted:  # otherwise the prompt count leaves them out
        prompt -= cached
    else:
        uncounted -= cached
    # xAI counts reasoning beside the output, and Gemini only in the total. Both bill it as output.
    if not reasoning and uncounted > 0:
        reasoning = uncounted
    if reasoning and output is not None and (reasoning > output or reasoning == uncounted):
        output += reasoning
    return Usage(prompt, output, total, cache_read, cache_write, reasoning)


def read_cost(reported: Any) -> float | None:
    """OpenRouter's. With the user's own key (BYOK), `cost` is only its fee, and the vendor bills the rest."""
    if not isinstance(reported, dict) or "cost" not in reported:
        return None
    parts = [reported["cost"]]
    if reported.get("is_byok"):
        details = reported.get("cost_details")
        parts.append(details.get("upstream_inference_cost") if isinstance(details, dict) else None)
    return float(sum(parts)) if all(type(part) in (int, float) and 0 <= part < 1e9 for part in parts) else None


def _count(reported: Any, *paths: str) -> int | None:
    """The first count that is more than zero, else zero if one says so."""
    found = None
    for path in paths:
        value = reported
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if type(value) in (int, float) and 0 <= value < 2**50:
            found = int(value)
            if found:
                break
    return found
