"""Moves a leading `<think>...</think>` out of a reply's first text block, into a reasoning block before it."""

from collections.abc import Iterable, Iterator

from provider_bridge.apis.think_tags import Piece, ThinkTags
from provider_bridge.sources.dsh.chunks import BLOCK_TYPES, DshChunk

_REASONING = -1  # an index that DSH does not use


class ThinkSplitter:
    def __init__(self) -> None:
        self._tags = ThinkTags()
        self._index: int | None = None  # of the first text block
        self._is_decided = False
        self._has_reasoning = False

    @property
    def was_split(self) -> bool:
        return self._tags.was_opened

    def split(self, chunks: list[DshChunk]) -> Iterable[DshChunk]:
        return chunks if self._is_decided and not self.was_split else self._split(chunks)

    def _split(self, chunks: list[DshChunk]) -> Iterator[DshChunk]:
        for chunk in chunks:
            if self._index is None and BLOCK_TYPES.get(chunk.block_type or chunk.type) == "text":
                self._index = chunk.index
            is_own = chunk.index == self._index
            if self._index is not None and not self._is_decided:
                if is_own and chunk.type in ("block-start", "text-delta"):
                    yield from self._deltas(self._index, self._tags.feed(chunk.text or ""))
                    continue
                if chunk.type in ("block-start", "finish") or (is_own and chunk.type == "block-end"):
                    yield from self._deltas(self._index, self._tags.flush())
                    if not self._is_decided and not self.was_split:
                        yield DshChunk("block-start", self._index, "text")  # an empty block keeps its place
                    self._is_decided = True
            if is_own and chunk.block and self.was_split:
                chunk.block.text = None  # the whole text, tags and all
            yield chunk

    def _deltas(self, index: int, pieces: list[Piece]) -> Iterator[DshChunk]:
        for block_type, text in pieces:
            if block_type == "reasoning":
                self._has_reasoning = True
                yield DshChunk("reasoning-delta", _REASONING, text=text)
                continue
            if self._has_reasoning:
                yield DshChunk("block-end", _REASONING, block=DshChunk("reasoning"))
            self._is_decided = True
            yield DshChunk("text-delta", index, text=text)
