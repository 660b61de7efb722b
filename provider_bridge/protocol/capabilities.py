"""What a request may ask for that not every route can do.

A capability has the name of the request's field, apart from `images`, a tool's `strict`, and `prefill`, which is
continuing a last assistant message.
"""

from collections.abc import Iterator, Mapping

from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.requests import RawRequest, Request, images_of

Capabilities = frozenset[str]

SAMPLING = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
HINTS = (*SAMPLING, "parallel_tool_calls")  # without a hint the answer still means the same
BASIC: Capabilities = frozenset({"temperature", "stop"})

_WAYS_ROUND = {
    "images": "Remove the image, or use a direct route to a model that takes images.",
    "prefill": "End with a user message. If the route continues an assistant's, set compat.supportsPrefill: true.",
    "response_format": (
        "Use a direct route whose API has JSON output, or ask for JSON in the prompt. "
        "If a Messages route obeys a schema, set compat.supportsOutputFormat: true."
    ),
    "tool_choice": "Use a direct route whose API can force a tool, or let the model choose.",
}
_EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_JSON_NAMES = dict(zip(Request.__struct_fields__, Request.__struct_encode_fields__, strict=True))


class Unsupported(Refused):
    """`names` has the caller's API's names for capabilities."""

    def __init__(self, capability: str, model: str, names: Mapping[str, str] = _JSON_NAMES) -> None:
        name = names.get(capability, capability)
        way_round = _WAYS_ROUND.get(capability, "Leave it out, or use a direct route whose API has it.")
        super().__init__(400, "INVALID_REQUEST", f"{model} cannot take `{name}`. {way_round}", field=name)
        self.capability = capability


def missing(request: RawRequest, capabilities: Capabilities) -> Iterator[str]:
    """What the request asks for beyond `capabilities`."""
    for name in (*HINTS, "stop", "response_format", "tool_choice"):
        if name not in capabilities and getattr(request, name) not in (None, [], "auto"):
            yield name
    if "strict" not in capabilities and any(tool.strict for tool in request.tools or ()):
        yield "strict"
    if "images" not in capabilities and any(any(images_of(message.content)) for message in request.messages):
        yield "images"


def drop_hints(request: RawRequest, capabilities: Capabilities, model: Model) -> list[str]:
    """Fit a request from a client that cannot know the route. Returns the fields that were left out or changed."""
    dropped = [name for name in HINTS if name not in capabilities and getattr(request, name) is not None]
    for name in dropped:
        setattr(request, name, None)
    if "strict" not in capabilities and (strict := [tool for tool in request.tools or () if tool.strict]):
        dropped.append("strict")
        for tool in strict:
            tool.strict = None
    if request.reasoning_effort and (effort := _nearest(request.reasoning_effort, model)) != request.reasoning_effort:
        request.reasoning_effort = effort
        dropped.append("reasoning_effort")
    # Agents ask for the largest output that their own vendor has, which other providers refuse.
    most = model.default_max_tokens or (model.context_window and model.context_window - 1)
    if most and request.max_tokens and request.max_tokens > most:
        request.max_tokens = model.default_max_tokens
        dropped.append("max_tokens")
    return dropped


def _nearest(effort: str, model: Model) -> str | None:
    known = [choice.id for choice in model.reasoning.efforts] if model.reasoning else []
    if effort in known or effort not in _EFFORTS:
        return effort if effort in known else None
    levels = [level for level in reversed(_EFFORTS[1:]) if level in known]
    return min(levels, key=lambda level: abs(_EFFORTS.index(level) - _EFFORTS.index(effort)), default=None)


def require(request: RawRequest, capabilities: Capabilities) -> None:
    """Refuse what the route cannot do. Hosts send a temperature to every model, so that alone is left out instead."""
    if "temperature" not in capabilities:
        request.temperature = None
    if "tool_choice" not in capabilities and request.tool_choice in ("auto", "none"):
        request.tools, request.tool_choice = request.tools if request.tool_choice == "auto" else None, None
    for capability in missing(request, capabilities):
        raise Unsupported(capability, f"{request.provider}/{request.model}")
