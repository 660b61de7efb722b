"""OpenRouter's `reasoning_details`, which stream in fragments and must go back whole with the assistant's message."""

from itertools import groupby
from typing import Any

_STREAMED_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


def joined_details(fragments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The details as a reply that is not streamed would have them."""
    details: list[dict[str, Any]] = []
    for (kind, _), run in groupby(fragments, lambda fragment: (str(fragment.get("type")), fragment.get("index"))):
        if (field := _STREAMED_FIELDS.get(kind)) is None:
            details += run  # each encrypted detail is whole
            continue
        parts: list[dict[str, Any]] = []
        for fragment in run:
            parts.append(fragment)
            if fragment.get("signature"):  # it covers the text up to here
                details.append(_joined(parts, field))
                parts = []
        if parts:
            details.append(_joined(parts, field))
    return details


def _joined(parts: list[dict[str, Any]], field: str) -> dict[str, Any]:
    stated = {key: value for part in parts for key, value in part.items() if value}
    return parts[0] | stated | {field: "".join(str(part.get(field) or "") for part in parts)}
