"""A route's `compat` for Messages, with pi-ai's keys where it has them, and what a Claude model's name implies."""

import math
import re
from functools import lru_cache

from provider_bridge.apis.routes import Compat, is_at

_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?(?:(\d{1,2})(?:[-.](\d))?(?!\d))?")


class MessagesCompat(Compat, frozen=True, kw_only=True):
    force_adaptive_thinking: bool | None = None  # None goes by the model's name
    supports_temperature: bool | None = None  # likewise; it covers top_p and top_k
    supports_output_format: bool | None = None  # likewise; llama.cpp and Ollama silently ignore a schema
    allow_empty_signature: bool = False
    supports_block_binding: bool = False
    supports_cache_control_on_tools: bool = True
    supports_eager_tool_input_streaming: bool = False
    supports_long_cache_retention: bool = True
    supports_strict_tools: bool = False

    def thinks_adaptively(self, model: str) -> bool:
        return claude_version(model) >= 4.6 if self.force_adaptive_thinking is None else self.force_adaptive_thinking

    def takes_schema(self, model: str) -> bool:
        return claude_version(model) > 0 if self.supports_output_format is None else self.supports_output_format

    def takes_sampling(self, model: str) -> bool:
        return claude_version(model) < 4.7 if self.supports_temperature is None else self.supports_temperature


@lru_cache(maxsize=256)
def claude_version(model: str) -> float:
    """Zero for another maker's model. A Claude with no number in its name, such as a preview, counts as the newest."""
    if not (found := _CLAUDE.search(model.lower())):
        return 0
    return float(f"{found[1]}.{found[2] or 0}") if found[1] else math.inf


def default_compat(base_url: str) -> MessagesCompat:
    if is_at(base_url, "api.anthropic.com"):
        return MessagesCompat(
            supports_block_binding=True, supports_eager_tool_input_streaming=True, supports_strict_tools=True
        )
    return MessagesCompat()


def base_path(path: str) -> str:
    """Anthropic's SDKs take a base URL without /v1, and most other clients take one with it."""
    if path.endswith("/v1/messages"):
        raise ValueError("must end before /messages, which is added to it")
    return f"{path.removesuffix('/v1')}/v1"
