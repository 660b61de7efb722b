"""What a request may ask for that not every route can do.

A capability has the name of the request's field, apart from `images` and a tool's `strict`.
"""

from collections.abc import Iterator, Mapping

from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.requests import RawRequest, Request, images_of

Capabilities = frozenset[str]

# Without a hint the answer still means the same.
HINTS = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty", "parallel_tool_calls")
BASIC: Capabilities = frozenset({"temperature", "stop"})

_WAYS_ROUND = {
    "images": "Remove the image, or use a direct route to a model that takes images.",
    "response_format": "Use a direct route whose API has JSON output, or ask for JSON in the prompt.",
    "tool_choice": "Use a direct route whose API can force a tool, or let the model choose.",
}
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


def require(request: RawRequest, capabilities: Capabilities) -> None:
    """Refuse what the route cannot do. Hosts send a temperature to every model, so that alone is left out instead."""
    if "temperature" not in capabilities:
        request.temperature = None
    if "tool_choice" not in capabilities and request.tool_choice in ("auto", "none"):
        request.tools, request.tool_choice = request.tools if request.tool_choice == "auto" else None, None
    for capability in missing(request, capabilities):
        raise Unsupported(capability, f"{request.provider}/{request.model}")
