"""A route's `compat` for Responses. Keys have pi-ai's names where it has them, so that its settings carry over."""

from provider_bridge.apis.routes import Compat, is_openai


class ResponsesCompat(Compat, frozen=True, kw_only=True):
    supports_developer_role: bool = True
    supports_later_system_messages: bool = False
    supports_strict_mode: bool = True
    supports_temperature: bool = True
    supports_reasoning_summary: bool = True
    supports_encrypted_reasoning: bool = True
    supports_long_cache_retention: bool = False


def default_compat(base_url: str) -> ResponsesCompat:
    if is_openai(base_url):
        return ResponsesCompat(supports_later_system_messages=True, supports_long_cache_retention=True)
    return ResponsesCompat()


def base_path(path: str) -> str:
    if path.endswith("/responses"):
        raise ValueError("must end before /responses, which is added to it")
    return path
