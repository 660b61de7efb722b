"""A route's `compat` for Chat Completions. Keys have pi-ai's names, so that its settings carry over."""

from typing import Any, Literal

import msgspec

from provider_bridge.apis.routes import Compat, is_at, is_openai


class TemplateVariable(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    """A value of `chatTemplateKwargs` that follows the call's reasoning effort."""

    name: Literal["thinking.enabled", "thinking.effort"] = msgspec.field(name="$var")
    omit_when_off: bool = False


TemplateArgument = TemplateVariable | str | int | float | bool | None


class ChatCompat(Compat, frozen=True, kw_only=True):
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    thinking_format: Literal[
        "openai", "deepseek", "openrouter", "together", "zai", "qwen", "qwen-chat-template", "chat-template",
        "string-thinking", "ant-ling",
    ] = "openai"  # fmt: skip
    tool_call_id_format: Literal["any", "openai", "mistral"] = "any"
    supports_usage_in_streaming: bool = True
    supports_reasoning_effort: bool = True
    supports_store: bool = True
    supports_developer_role: bool = False
    supports_later_system_messages: bool = False
    supports_prefill: bool = False
    requires_reasoning_content_on_assistant_messages: bool = False
    requires_thinking_as_text: bool = False
    requires_tool_result_name: bool = False
    requires_assistant_after_tool_result: bool = False
    chat_template_kwargs: dict[str, TemplateArgument] = msgspec.field(default_factory=dict)
    open_router_routing: dict[str, Any] = msgspec.field(default_factory=dict)
    vercel_gateway_routing: dict[str, Any] = msgspec.field(default_factory=dict)


def default_compat(base_url: str) -> ChatCompat:
    if is_openai(base_url):
        return ChatCompat(
            max_tokens_field="max_completion_tokens", tool_call_id_format="openai", supports_later_system_messages=True
        )
    if is_at(base_url, "deepseek.com"):
        return ChatCompat(thinking_format="deepseek", requires_reasoning_content_on_assistant_messages=True)
    if is_at(base_url, "mistral.ai"):
        return ChatCompat(tool_call_id_format="mistral", supports_store=False)
    if is_at(base_url, "generativelanguage.googleapis.com", "cerebras.ai", "x.ai"):
        return ChatCompat(supports_store=False)
    return ChatCompat()


def base_path(path: str) -> str:
    if path.endswith("/chat/completions"):
        raise ValueError("must end before /chat/completions, which is added to it")
    return path
