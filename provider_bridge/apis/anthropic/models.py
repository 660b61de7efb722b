"""`GET /v1/models`, in which Anthropic also gives each model's limits and what it can do."""

from typing import Any

from msgspec.structs import replace

from provider_bridge.apis import ModelListing
from provider_bridge.apis.anthropic.thinking import BETWEEN_TOOLS
from provider_bridge.apis.model_lists import listed_entries, listed_model, size_in
from provider_bridge.apis.routes import Route, RouteModel

_EFFORTS = ("low", "medium", "high", "xhigh", "max")


def list_models(route: Route) -> ModelListing:
    return [_model(entry, route) for entry in (yield from listed_entries(limit=1000))]


def _model(entry: dict[str, Any], route: Route) -> RouteModel:
    model = replace(listed_model(entry), max_tokens=size_in(entry, "max_tokens"))
    if (images := _supports(entry, "image_input")) is None:
        return model
    is_adaptive = bool(_supports(entry, "thinking.types.adaptive"))
    listed = {"force_adaptive_thinking": is_adaptive, "supports_output_format": _supports(entry, "structured_outputs")}
    compat = replace(route.compat, **{key: has for key, has in listed.items() if getattr(route.compat, key) is None})
    modalities = ("text", "image") if images else ("text",)
    return replace(model, reasoning_efforts=_efforts(entry, is_adaptive), input=modalities, compat=compat)


def _efforts(entry: dict[str, Any], is_adaptive: bool) -> dict[str, str | None]:
    if not _supports(entry, "thinking"):
        return {}
    efforts: dict[str, str | None] = {}
    if _supports(entry, "thinking.types.disabled") is not False:
        efforts["off"] = None
    elif _supports(entry, f"thinking.types.{BETWEEN_TOOLS}"):
        efforts["off"] = BETWEEN_TOOLS
    return efforts | {level: level for level in _EFFORTS if not is_adaptive or _supports(entry, f"effort.{level}")}


def _supports(entry: dict[str, Any], capability: str) -> bool | None:
    """None if the list does not say."""
    value: Any = entry
    for key in ("capabilities", *capability.split("."), "supported"):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, bool) else None
