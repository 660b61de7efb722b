"""`GET /models`, as OpenAI and those who copy it answer it."""

import json
import re
from typing import Any
from urllib.parse import urlencode

import msgspec

from provider_bridge.apis import ModelListing, ProviderRequest
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol import limits

_MOST_PAGES = 100
_CONTEXT_FIELDS = (
    "context_length",  # OpenRouter, Together
    "context_window",  # Groq
    "max_model_len",  # vLLM
    "max_context_length",  # Mistral
    "max_input_tokens",  # Anthropic
)
# Most lists give only ids, so a model that cannot chat is known by a word in its id or its type.
_NOT_FOR_CHAT = re.compile(
    r"(?<![a-z])(embed|embeddings?|embeddinggemma|rerank|reranker|moderation|whisper|tts|transcribe|dall-e)(?![a-z])",
    re.IGNORECASE,
)


class _Page(msgspec.Struct):
    data: list[dict[str, Any]] | None
    has_more: bool | None = None
    last_id: str | None = None


def list_models(route: Route) -> ModelListing:
    entries: dict[str, dict[str, Any]] = {}
    path = "models"
    for _ in range(_MOST_PAGES):
        page = _decode((yield ProviderRequest(path)))
        count = len(entries)
        entries |= {entry["id"]: entry for entry in page.data or [] if _text(entry.get("id"))}
        if not page.has_more:
            return [_model(entry) for entry in entries.values() if _can_chat(entry)]
        if len(entries) == count:
            break
        # OpenAI's lists call the cursor `after`, and Anthropic's `after_id`.
        last = page.last_id or next(reversed(entries))
        path = f"models?{urlencode({'after': last, 'after_id': last})}"
    raise ValueError("the pages do not end")


def _decode(body: bytes) -> _Page:
    page = json.loads(body)  # unlike msgspec, it takes a description that was cut in the middle of a character
    return msgspec.convert({"data": page} if isinstance(page, list) else page, _Page)  # Together sends the bare array


def _can_chat(entry: dict[str, Any]) -> bool:
    capabilities = entry.get("capabilities")
    if isinstance(capabilities, dict) and "completion_chat" in capabilities:  # Mistral
        return bool(capabilities["completion_chat"])
    kind = _text(entry.get("type"))
    return kind == "chat" or not _NOT_FOR_CHAT.search(f"{entry['id']} {kind}")


def _model(entry: dict[str, Any]) -> RouteModel:
    sizes = (entry.get(field) for field in _CONTEXT_FIELDS)
    return RouteModel(
        id=entry["id"],
        name=_text(entry.get("name")) or entry["id"],
        context_window=next((size for size in sizes if type(size) is int and 0 < size <= limits.LARGEST_INTEGER), None),
    )


def _text(value: object) -> str:
    """Empty unless it is text that can be shown."""
    return value if isinstance(value, str) and value.strip() and value.isprintable() else ""
