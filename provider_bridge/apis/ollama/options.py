"""Ollama's spelling of a call's options."""

from collections.abc import Mapping
from typing import Any

SAMPLING = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")

_SWITCHES = {"true": True, "false": False, "none": False}
_OPTION_NAMES = {name: name for name in (*SAMPLING, "stop")} | {"max_tokens": "num_predict"}


def think_value(spelling: str) -> bool | str:
    """Most models only turn thinking on or off. Some take a level's name."""
    return _SWITCHES.get(spelling, spelling)


def native_extra_body(stated: Mapping[str, Any]) -> dict[str, Any]:
    """An `extraBody` that was written for Ollama's Chat Completions, which ignores the fields that are left out."""
    fields: dict[str, Any] = {"options": {own: stated[name] for name, own in _OPTION_NAMES.items() if name in stated}}
    if isinstance(stop := fields["options"].get("stop"), str):
        fields["options"]["stop"] = [stop]
    if isinstance(effort := stated.get("reasoning_effort"), str):
        fields["think"] = think_value(effort)
    if isinstance(wanted := stated.get("response_format"), dict) and wanted.get("type") != "text":
        described = wanted.get("json_schema")
        fields["format"] = described.get("schema") if isinstance(described, dict) else "json"
    return {name: value for name, value in fields.items() if value != {}}
