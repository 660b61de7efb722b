"""What the name of one of OpenAI's models says of it, since OpenAI's list gives nothing but names."""

import re

from msgspec.structs import replace

from provider_bridge.apis import ModelListing, openai_shared
from provider_bridge.apis.routes import Route

# A gateway puts the vendor before the name, and a fine-tuned model has `ft:` there.
_OPENAI = re.compile(r"(?:^|[/:])(?:o\d|(?:chat)?gpt-\d)")
_REASONING = re.compile(r"(?:^|[/:])(?:o\d|gpt-(?P<version>[5-9](?:\.\d)?)(?!.*-chat))")


def is_openais(model: str) -> bool:
    return bool(_OPENAI.search(model))


def is_reasoning(model: str) -> bool:
    """Whether it is one of OpenAI's reasoning models, which refuse `temperature` and `top_p`."""
    return bool(_REASONING.search(model))


def list_models(route: Route) -> ModelListing:
    listed = yield from openai_shared.list_models(route)
    return [
        replace(model, reasoning_efforts={level: "none" if level == "off" else level for level in _efforts(model.id)})
        for model in listed
    ]


def _efforts(model: str) -> list[str]:
    """Only those that every model of its kind takes."""
    if not (found := _REASONING.search(model)) or "deep-research" in model:
        return []
    if not found["version"]:
        return ["low", "medium", "high"]
    version = float(found["version"])
    if "-pro" in model:
        return ["high"] if version < 5.2 else ["medium", "high", "xhigh"]
    lowest = [] if "codex" in model or version >= 6 else ["minimal" if version == 5 else "off"]
    highest = [level for level, since in (("xhigh", 5.2), ("max", 5.6)) if version >= since]
    return [*lowest, "low", "medium", "high", *highest]
