"""Asking for a reasoning effort, which nearly every vendor does in fields of its own."""

from typing import Any

from provider_bridge.apis.openai_chat.options import ChatCompat, TemplateVariable


def thinking_fields(level: str, spelling: str | None, compat: ChatCompat) -> dict[str, Any]:
    is_on = level != "off"
    effort = {"reasoning_effort": spelling} if spelling and compat.supports_reasoning_effort else {}
    match compat.thinking_format:
        case "openai":
            return effort
        case "deepseek" | "zai":
            return {"thinking": {"type": "enabled"}, **effort} if is_on else {"thinking": {"type": "disabled"}}
        case "together":
            return {"reasoning": {"enabled": is_on}, **(effort if is_on else {})}
        case "openrouter":
            return {"reasoning": {"effort": spelling or "none"}}
        case "ant-ling":
            return {"reasoning": {"effort": spelling}} if is_on else {}
        case "string-thinking":
            return {"thinking": spelling or "none"}
        case "qwen":
            return {"enable_thinking": is_on}
        case "qwen-chat-template":
            return {"chat_template_kwargs": {"enable_thinking": is_on, "preserve_thinking": True}}
        case "chat-template":
            return {"chat_template_kwargs": _template_arguments(compat, is_on, spelling)}


def _template_arguments(compat: ChatCompat, is_on: bool, spelling: str | None) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name, value in compat.chat_template_kwargs.items():
        if not isinstance(value, TemplateVariable):
            arguments[name] = value
        elif is_on or not value.omit_when_off:
            filled = is_on if value.name == "thinking.enabled" else spelling
            if filled is not None:
                arguments[name] = filled
    return arguments
