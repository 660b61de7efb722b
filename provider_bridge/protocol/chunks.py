"""A reply, piece by piece."""

from typing import Literal

import msgspec

from provider_bridge.protocol.blocks import ReplyBlock
from provider_bridge.protocol.failures import Failure
from provider_bridge.protocol.records import ABSENT, Record

BlockType = Literal["text", "reasoning", "tool-call"]
FinishKind = Literal["stop", "tool-calls", "max-tokens", "error", "aborted"]


class Usage(Record):
    """Token counts; None is unknown. Input leaves out cached input, and reasoning is part of output."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    @property
    def all_input_tokens(self) -> int:
        """As OpenAI counts them, with the cached ones."""
        return (self.input_tokens or 0) + (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)


class BlockStart(Record, tag="block-start"):
    index: int
    block_type: BlockType


class TextDelta(Record, tag="text-delta"):
    index: int
    text: str


class ReasoningDelta(Record, tag="reasoning-delta"):
    index: int
    text: str


class ToolCallDelta(Record, tag="tool-call-delta"):
    index: int
    id: str
    arguments_delta: str
    name: str | None = None


class BlockEnd(Record, tag="block-end"):
    index: int
    block: ReplyBlock


class UsageReport(Record, tag="usage"):
    usage: Usage


class Reason(Record):
    kind: FinishKind
    failure: Failure | None = None


class Finish(Record, tag="finish"):
    reason: Reason
    replay_state: msgspec.Raw = ABSENT

    @classmethod
    def failed(cls, failure: Failure) -> "Finish":
        return cls(Reason("error", failure))


Chunk = BlockStart | TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd | UsageReport | Finish
