"""Serving Messages."""

from urllib.parse import parse_qsl

from provider_bridge.apis.anthropic.encoder import MessagesEncoder
from provider_bridge.apis.anthropic.errors import error_body as error_body
from provider_bridge.apis.anthropic.relay import COUNT_TOKENS, CountingRelay, MessagesRelay
from provider_bridge.apis.anthropic.request_reader import read_request
from provider_bridge.apis.incoming import IncomingRequest
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.failures import Refused, malformed
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.protocol.steps import Steps

FIELD_NAMES = {
    "images": "image",
    "parallel_tool_calls": "tool_choice.disable_parallel_tool_use",
    "prefill": "prefill",
    "reasoning_effort": "thinking",
    "response_format": "output_config.format",
    "stop": "stop_sequences",
    "strict": "tools.strict",
}


def relay(incoming: IncomingRequest, model: Model) -> MessagesRelay:
    return (CountingRelay if incoming.path.endswith(COUNT_TOKENS) else MessagesRelay)(incoming, model)


def translate(incoming: IncomingRequest, model: Model) -> Steps[tuple[RawRequest, MessagesEncoder]]:
    if incoming.path.endswith(COUNT_TOKENS):
        message = (
            f"The route of {model.id} cannot count tokens, and the bridge never estimates. Read a reply's `usage`."
        )
        raise Refused(404, "UNKNOWN_OPERATION", message)
    return (yield from read_request(incoming, model)), MessagesEncoder(model)


def model_entry(model: Model) -> dict[str, object]:
    return {
        "type": "model",
        "id": model.id,
        "display_name": model.name,
        "created_at": "1970-01-01T00:00:00Z",  # the API's way to say that it is unknown
        "lifecycle": "active",
        "max_input_tokens": model.context_window,
        "max_tokens": model.default_max_tokens,
    }


def model_list(models: list[Model], query: str) -> object:
    """With no `limit`, one page holds them all, because many clients read only the first."""
    asked, ids = dict(parse_qsl(query)), [model.id for model in models]
    start = _position(ids, asked, "after_id") + 1 if "after_id" in asked else 0
    rest = models[start : _position(ids, asked, "before_id") if "before_id" in asked else None]
    limit = _limit(asked["limit"]) if "limit" in asked else len(rest)
    page = rest[-limit:] if "before_id" in asked else rest[:limit]
    return {
        "data": [model_entry(model) for model in page],
        "has_more": len(page) < len(rest),
        "first_id": page[0].id if page else None,
        "last_id": page[-1].id if page else None,
    }


def _position(ids: list[str], asked: dict[str, str], cursor: str) -> int:
    if asked[cursor] not in ids:
        raise malformed(f"`{cursor}` is not a model in the list. Start again from the first page.", cursor)
    return ids.index(asked[cursor])


def _limit(stated: str) -> int:
    if not (stated.isdecimal() and len(stated) < 10 and int(stated)):
        raise malformed("`limit` must be a whole number, 1 or more.", "limit")
    return int(stated)
