"""Which models Ollama has, from `/api/tags`, and what each can do, from `/api/show`."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from provider_bridge.apis import Lookup, ModelListing, ProviderRequest
from provider_bridge.apis.model_lists import size_in
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.catalog import DEFAULT_TAG
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.records import encode


class OllamaModel(RouteModel, frozen=True, kw_only=True):
    """Its `context_window` is the one in force. That is unknown if the server chooses it."""

    can_chat: bool = True
    largest_context: int | None = None


class _Tag(msgspec.Struct, frozen=True):
    name: str
    digest: str = ""


class _Tags(msgspec.Struct):
    models: list[_Tag] | None


class _Thinking(msgspec.Struct):
    values: list[Any] | None = None


class _Shown(msgspec.Struct):
    capabilities: list[str] | None = None
    thinking: _Thinking | None = None
    parameters: str = ""
    model_info: dict[str, Any] | None = None
    remote_host: str = ""


# By base URL. Ollama reads the model's file for each `/api/show`, so it is asked again only when the digest changes.
_described: dict[str, dict[_Tag, OllamaModel]] = {}


def list_models(route: Route) -> ModelListing:
    """Without `discover`, only the route's own models are described."""
    tags = msgspec.json.decode((yield ProviderRequest("api/tags")), type=_Tags).models or []
    known = _described.setdefault(route.base_url, {})  # another route to this server may be filling it too
    for gone in known.keys() - {tag for tag in tags if tag.digest}:
        del known[gone]
    configured = {_full_name(model.id): model.id for model in route.models}
    models = []
    for tag in (tag for tag in tags if tag.name.strip() and tag.name.isprintable()):
        is_served = configured.pop(_full_name(tag.name), None) or route.discover
        if is_served and tag not in known and (shown := (yield from _show(tag.name))):
            known[tag] = shown
        models.append(known.get(tag) or OllamaModel(id=tag.name, name=tag.name))
    for name in configured.values():  # a cloud model is served without being listed
        if shown := (yield from _show(name)):
            models.append(shown)
    return [model for model in models if model.can_chat]


def served_models(route: Route, listed: list[RouteModel]) -> list[RouteModel]:
    described = {_full_name(model.id): model for model in listed if isinstance(model, OllamaModel)}
    stated = [*route.models, *(RouteModel(id=model.id, name=model.name) for model in listed if route.discover)]
    return [_completed(route, model, described.get(_full_name(model.id))) for model in stated]


def asked_context(route: Route, model_id: str) -> int | None:
    """Only the settings ask for one, because a large context takes gigabytes."""
    name = _full_name(model_id)
    sizes = (model.context_window for model in route.models if _full_name(model.id) == name)
    return max(filter(None, sizes), default=None)


def _completed(route: Route, stated: RouteModel, described: OllamaModel | None) -> RouteModel:
    options = route.extra_body.get("options")
    context = asked_context(route, stated.id) or size_in(options if isinstance(options, dict) else {}, "num_ctx")
    if not described:
        return replace(stated, context_window=context)
    efforts = stated.reasoning_efforts or described.reasoning_efforts
    return replace(
        stated,
        context_window=_capped(context, described.largest_context) or described.context_window,
        reasoning_efforts=efforts,
        default_effort=route.default_effort if route.default_effort in efforts else None,
        input=stated.input or described.input,
        is_described=described.is_described,
    )


def _show(name: str) -> Lookup[OllamaModel | None]:
    """None if Ollama cannot say, so that one broken model does not hide the others."""
    try:
        shown = msgspec.json.decode((yield ProviderRequest("api/show", encode({"model": name}))), type=_Shown)
    except CallFailed as error:
        if not error.failure.status:
            raise
        return None
    except msgspec.DecodeError:
        return None
    info = shown.model_info or {}
    architecture = info.get("general.architecture")
    largest = size_in(info, f"{architecture}.context_length")
    own = re.search(r"(?m)^num_ctx\s+([1-9][0-9]{0,8})$", shown.parameters)
    capabilities = shown.capabilities or ["completion", "vision"]  # an old Ollama does not say
    return OllamaModel(
        id=name,
        name=name,
        context_window=largest if shown.remote_host else _capped(int(own[1]) if own else None, largest),
        largest_context=largest,
        reasoning_efforts=_efforts(shown, architecture) if "thinking" in capabilities else {},
        input=("text", "image") if "vision" in capabilities else ("text",),
        can_chat="completion" in capabilities,
        is_described=True,
    )


def _efforts(shown: _Shown, architecture: object) -> dict[str, str | None]:
    """Where Ollama does not list the choices, gpt-oss has levels and cannot stop thinking, and the rest a switch."""
    usual: list[Any] = ["low", "medium", "high"] if architecture == "gptoss" else [False, True]
    values = (shown.thinking and shown.thinking.values) or usual
    levels = [value for value in values if isinstance(value, str) and re.fullmatch(r"[\w-]{1,40}", value)]
    efforts: dict[str, str | None] = {"off": None} if False in values else {}
    if not levels and True in values:
        efforts["high"] = "true"
    return efforts | {level: level for level in levels}


def _full_name(name: str) -> str:
    return name.lower() if ":" in name.rpartition("/")[2] else name.lower() + DEFAULT_TAG


def _capped(context: int | None, largest: int | None) -> int | None:
    """Ollama gives a model no more than it was trained for."""
    return context and min(context, largest or context)
