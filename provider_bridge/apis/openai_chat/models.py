"""`GET /models`, as OpenAI and those who copy it answer it."""

import re
from typing import Any

from provider_bridge.apis import ModelListing
from provider_bridge.apis.model_lists import listed_entries, listed_model, text_in
from provider_bridge.apis.routes import Route

# Most lists give only ids, so a model that cannot chat is known by a word in its id or its type.
_NOT_FOR_CHAT = re.compile(
    r"(?<![a-z])(embed|embeddings?|embeddinggemma|rerank|reranker|moderation|whisper|tts|transcribe|dall-e)(?![a-z])",
    re.IGNORECASE,
)


def list_models(route: Route) -> ModelListing:
    return [listed_model(entry) for entry in (yield from listed_entries()) if _can_chat(entry)]


def _can_chat(entry: dict[str, Any]) -> bool:
    capabilities = entry.get("capabilities")
    if isinstance(capabilities, dict) and "completion_chat" in capabilities:  # Mistral
        return bool(capabilities["completion_chat"])
    kind = text_in(entry, "type")
    return kind == "chat" or not _NOT_FOR_CHAT.search(f"{entry['id']} {kind}")
