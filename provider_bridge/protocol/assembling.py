"""A whole reply from its chunks."""

from collections.abc import Iterable

from provider_bridge.protocol.blocks import ReplyBlock, ToolCall
from provider_bridge.protocol.chunks import BlockEnd, Chunk, Finish


class Assembler:
    def __init__(self) -> None:
        self._blocks: dict[int, ReplyBlock] = {}

    def add(self, chunks: Iterable[Chunk]) -> None:
        self._blocks.update((chunk.index, chunk.block) for chunk in chunks if type(chunk) is BlockEnd)

    def result(self, finish: Finish) -> tuple[list[ReplyBlock], Finish]:
        blocks = [block for _, block in sorted(self._blocks.items())]
        if finish.reason.kind == "max-tokens" and any(type(block) is ToolCall for block in blocks):
            # A call that was cut off must not be run, and the replay state would describe it.
            return [block for block in blocks if type(block) is not ToolCall], Finish(finish.reason)
        return blocks, finish
