"""What OpenAI's APIs and their imitators have in common: the key's header, errors, and `GET /models`."""

import re
from typing import Any

from provider_bridge.apis import ModelListing
from provider_bridge.apis.errors import OVERFLOW, ApiError
from provider_bridge.apis.model_lists import listed_entries, listed_model, text_in
from provider_bridge.apis.routes import Route
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.records import encode

# Those that clients act on. The rest are the bridge's own, in lower case.
_CODES = {
    OVERFLOW: "context_length_exceeded",
    "AUTH": "invalid_api_key",
    "QUOTA": "insufficient_quota",
    "RATE_LIMIT": "rate_limit_exceeded",
    "SERVER": "server_error",
    "UNKNOWN_MODEL": "model_not_found",
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Most lists give only ids, so a model that cannot chat is known by a word in its id or its type.
_NOT_FOR_CHAT = re.compile(
    r"(?<![a-z])(embed|embeddings?|embeddinggemma|rerank|reranker|moderation|whisper|tts|transcribe|dall-e)(?![a-z])",
    re.IGNORECASE,
)


def headers(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def error_body(error: ApiError) -> dict[str, Any]:
    kind = _TYPES.get(error.status, "server_error" if error.status >= 500 else "invalid_request_error")
    # Some clients know overflow only by these words.
    opening = "This model's maximum context length is exceeded. " if error.code == OVERFLOW else ""
    fields = {
        "message": opening + error.message,
        "type": "insufficient_quota" if error.is_final else kind,
        "param": error.field,
        "code": _CODES.get(error.code, error.code.lower()),
    }
    return {"error": {**fields, **error.stated}}


def error_event(error: ApiError) -> bytes:
    return b"data: %s\n\n" % encode(error_body(error))


def model_entry(model: Model) -> dict[str, object]:
    entry: dict[str, object] = {"id": model.id, "object": "model", "created": 0, "owned_by": model.provider_id}
    # As OpenRouter names them, which many clients read.
    return entry | {"name": model.name} | ({"context_length": model.context_window} if model.context_window else {})


def model_list(models: list[Model], query: str) -> object:
    return {"object": "list", "data": [model_entry(model) for model in models]}


def list_models(route: Route) -> ModelListing:
    return [listed_model(entry) for entry in (yield from listed_entries()) if _can_chat(entry)]


def _can_chat(entry: dict[str, Any]) -> bool:
    capabilities = entry.get("capabilities")
    if isinstance(capabilities, dict) and "completion_chat" in capabilities:  # Mistral
        return bool(capabilities["completion_chat"])
    kind = text_in(entry, "type")
    return kind == "chat" or not _NOT_FOR_CHAT.search(f"{entry['id']} {kind}")
