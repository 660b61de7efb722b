"""Reading `GET /models`, whose pages and entries look much the same in OpenAI's and Anthropic's APIs."""

import json
from collections.abc import Generator
from typing import Any
from urllib.parse import urlencode

import msgspec

from provider_bridge.apis import ProviderRequest
from provider_bridge.apis.routes import RouteModel
from provider_bridge.protocol import limits

_MOST_PAGES = 100
_CONTEXT_FIELDS = (
    "context_length",  # OpenRouter, Together
    "context_window",  # Groq
    "max_model_len",  # vLLM
    "max_context_length",  # Mistral
    "max_input_tokens",  # Anthropic
)


class _Page(msgspec.Struct):
    data: list[dict[str, Any]] | None
    has_more: bool | None = None
    last_id: str | None = None


def listed_entries(**query: object) -> Generator[ProviderRequest, bytes, list[dict[str, Any]]]:
    entries: dict[str, dict[str, Any]] = {}
    for _ in range(_MOST_PAGES):
        page = _decode((yield ProviderRequest(f"models?{urlencode(query)}" if query else "models")))
        count = len(entries)
        entries |= {entry["id"]: entry for entry in page.data or [] if text_in(entry, "id")}
        if not page.has_more:
            return list(entries.values())
        if len(entries) == count:
            break
        # OpenAI's lists call the cursor `after`, and Anthropic's `after_id`.
        query |= dict.fromkeys(("after", "after_id"), page.last_id or next(reversed(entries)))
    raise ValueError("the pages do not end")


def listed_model(entry: dict[str, Any]) -> RouteModel:
    name = text_in(entry, "name") or text_in(entry, "display_name") or entry["id"]
    return RouteModel(id=entry["id"], name=name, context_window=size_in(entry, *_CONTEXT_FIELDS))


def size_in(entry: dict[str, Any], *fields: str) -> int | None:
    return next(
        (size for size in map(entry.get, fields) if type(size) is int and 0 < size <= limits.LARGEST_INTEGER), None
    )


def text_in(entry: dict[str, Any], field: str) -> str:
    """Empty unless it is text that can be shown."""
    value = entry.get(field)
    return value if isinstance(value, str) and value.strip() and value.isprintable() else ""


def _decode(body: bytes) -> _Page:
    page = json.loads(body)  # unlike msgspec, it takes a description that was cut in the middle of a character
    return msgspec.convert({"data": page} if isinstance(page, list) else page, _Page)  # Together sends the bare array
