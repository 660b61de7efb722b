"""Reading the token counts and the cost that a provider reports."""

from typing import Any

from provider_bridge.protocol.chunks import Usage
from provider_bridge.protocol.reply_buffer import ReplyBuffer


def merge_usage(so_far: dict[str, Any], reported: dict[str, Any]) -> dict[str, Any]:
    """Some servers count in several events, and write zero for what they do not repeat."""
    so_far |= {key: count for key, count in reported.items() if count or key not in so_far}
    return so_far


def report_counts(reply: ReplyBuffer, reported: Any) -> None:
    """A `usage` object in either of OpenAI's APIs."""
    reply.report_usage(read_usage(reported))
    reply.cost = read_cost(reported)


def read_usage(reported: Any) -> Usage | None:
    """Counts that do not overlap. OpenAI's prompt count includes the cached tokens."""
    counts = counts_in(reported)
    prompt = _count(counts, "prompt_tokens", "input_tokens")
    output = _count(counts, "completion_tokens", "output_tokens")
    if not prompt and not output:  # some servers fill in zeros when they did not count
        return None
    total = _count(counts, "total_tokens")
    cache_read = _count(
        counts, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens",
        "cache_read_input_tokens", "input_tokens_details.cached_tokens",
    )  # fmt: skip
    cache_write = _count(
        counts, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens",
        "input_tokens_details.cache_write_tokens",
    )  # fmt: skip
    reasoning = _count(
        counts, "completion_tokens_details.reasoning_tokens", "reasoning_tokens",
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


def counts_in(reported: Any) -> dict[str, int]:
    """Every count by its dotted path."""
    counts: dict[str, int] = {}
    for key, value in reported.items() if isinstance(reported, dict) else ():
        if type(value) is dict:
            counts |= {f"{key}.{inner}": int(count) for inner, count in value.items() if _is_count(count)}
        elif _is_count(value):
            counts[key] = int(value)
    return counts


def _count(counts: dict[str, int], *paths: str) -> int | None:
    """The first count that is more than zero, else zero if one says so."""
    return None if counts.keys().isdisjoint(paths) else next(filter(None, map(counts.get, paths)), 0)


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 2**50
