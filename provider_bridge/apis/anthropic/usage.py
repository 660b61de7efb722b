"""Token counts, which here do not overlap, just as in the bridge's own."""

from typing import Any

from provider_bridge.apis.counts import counts_in, merge_usage, read_cost
from provider_bridge.protocol.chunks import Usage
from provider_bridge.protocol.reply_buffer import ReplyBuffer

_COUNTS = (
    "input_tokens", "output_tokens", "total_tokens", "cache_read_input_tokens", "cache_creation_input_tokens",
    "output_tokens_details.thinking_tokens",
)  # fmt: skip


def report_usage(reply: ReplyBuffer, so_far: dict[str, Any], stated: object) -> None:
    """The counts in `message_delta` are totals, and replace those in `message_start`."""
    if isinstance(stated, dict):
        # A zero usually stands for "as before", but not once the prompt turns out to have been cached.
        if stated.get("input_tokens") == 0 and stated.get("cache_read_input_tokens"):
            so_far["input_tokens"] = 0
        found = counts_in(merge_usage(so_far, stated))
        counts = [*map(found.get, _COUNTS)]
        reply.report_usage(Usage(*counts) if any(counts) else None)
        reply.cost = read_cost(so_far)
        reply.hour_cache_writes = found.get("cache_creation.ephemeral_1h_input_tokens", 0)


def usage_fields(usage: Usage | None) -> dict[str, Any]:
    """Clients add these up, so an unknown count is zero."""
    usage = usage or Usage()
    fields: dict[str, Any] = {
        "input_tokens": usage.input_tokens or 0,
        "cache_creation_input_tokens": usage.cache_write_tokens or 0,
        "cache_read_input_tokens": usage.cache_read_tokens or 0,
        "output_tokens": usage.output_tokens or 0,
    }
    if usage.reasoning_tokens:
        fields["output_tokens_details"] = {"thinking_tokens": usage.reasoning_tokens}
    return fields
