"""Turns DSH's chunks into well-formed chunks of the bridge's protocol. No I/O."""

from typing import Any

from provider_bridge.protocol.chunks import Finish, Reason, Usage
from provider_bridge.protocol.failures import CallFailed, explained
from provider_bridge.protocol.reply_writer import OpenBlock, ReplyWriter
from provider_bridge.sources.dsh.chunks import BLOCK_TYPES, DshChunk, decode
from provider_bridge.sources.dsh.failures import integer, read_failure
from provider_bridge.sources.dsh.replay import kept_state
from provider_bridge.sources.dsh.think_splitter import ThinkSplitter


class Normalizer:
    def __init__(self, reply: ReplyWriter) -> None:
        self._reply = reply
        self._blocks: dict[int, OpenBlock | None] = {}  # by DSH's index; None once ended
        self._lengths: dict[int, int] = {}  # of each ended block's text
        self._dropped_a_block = False
        self._think = ThinkSplitter()

    def feed(self, lines: bytes | bytearray) -> None:
        for chunk in self._think.split(decode(lines)):
            if chunk.type == "finish":
                self._finish(chunk.reason or {}, chunk.replay_state)
                return
            if chunk.type == "usage":
                self._reply.report_usage(_usage(chunk.usage or {}))
            elif chunk.type == "block-start":
                self._block(chunk.index, chunk.block_type)
            elif chunk.type == "block-end" and chunk.block:
                self._end_block(chunk.index, chunk.block)
            elif chunk.type in BLOCK_TYPES and (block := self._block(chunk.index, chunk.type)):
                if block.type == "tool-call":
                    self._identify(block, chunk)
                self._reply.append(block, chunk.text or chunk.arguments_delta or "")

    def _block(self, index: int, stated_type: str | None) -> OpenBlock | None:
        block_type = BLOCK_TYPES.get(stated_type)
        if index not in self._blocks:
            self._blocks[index] = self._reply.open(block_type) if block_type else None
            self._dropped_a_block |= not block_type
        block = self._blocks[index]
        if block and block.type != block_type:
            raise CallFailed(explained("MALFORMED_RESPONSE"))
        return block

    def _identify(self, block: OpenBlock, stated: DshChunk) -> None:
        """A blank id or name never erases an earlier one, and is filled in by a later one."""
        if not block.call_id and stated.id and stated.id.strip():
            self._reply.identify(block, stated.id)
        if stated.name and stated.name.strip():
            block.name = stated.name

    def _end_block(self, index: int, whole: DshChunk) -> None:
        if not (block := self._block(index, whole.type)):
            return
        self._blocks[index], self._lengths[index] = None, len(whole.text or "")
        if content := whole.text or whole.arguments:
            self._reply.restate(block, content)
        if block.type == "tool-call":
            self._identify(block, whole)
            if not block.name:
                return  # whether that is an error depends on the finish
        self._reply.close(block)

    def _finish(self, reason: dict[str, Any], replay_state: Any) -> None:
        kind = reason.get("kind")
        if kind in ("stop", "tool-calls", "max-tokens"):
            self._reply.end(kind, self._replay(replay_state))
        else:
            stated = reason.get("failure") or {"code": str(kind).upper().replace("-", "_")}
            self._reply.finish = Finish(Reason("aborted" if kind == "aborted" else "error", read_failure(stated)))

    def _replay(self, state: Any) -> dict[str, Any] | None:
        kept = kept_state(state, self._lengths)
        if kept and "blocks" in kept and (self._dropped_a_block or self._think.was_split):
            return None  # its entries are matched to blocks by position
        return kept


def _usage(stated: dict[str, Any]) -> Usage | None:
    counts = [integer(stated.get(key), 0) for key in Usage.__struct_encode_fields__]
    return Usage(*counts) if any(counts) else None  # DSH's pi-ai adapter reports unknown usage as zeros
