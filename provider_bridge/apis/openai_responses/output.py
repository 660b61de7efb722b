"""A response's output items as blocks.

Servers leave out any of the events of an item, and some leave out or change its id or its index. So each event is
matched by whatever it has, and each statement of an item adds only what has not come yet.
"""

import json
from typing import Any

import msgspec

from provider_bridge.apis.openai_responses.types import OutputItem, Part
from provider_bridge.protocol.chunks import BlockType
from provider_bridge.protocol.records import whole_characters
from provider_bridge.protocol.reply_writer import OpenBlock, ReplyWriter

BLOCK_TYPES: dict[str | None, BlockType] = {"message": "text", "reasoning": "reasoning", "function_call": "tool-call"}

_ITEM_BYTES = 256  # what an item counts for against the limit, so that empty ones count too


class Item:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.stated = OutputItem(kind)
        self.block: OpenBlock | None = None  # text has none until its first word
        self.source: str | None = None  # the events that write it: reasoning may come both in full and summed up
        self.summary_index: int | None = None
        self.is_done = False


class Output:
    def __init__(self, reply: ReplyWriter) -> None:
        self._reply = reply
        self.items: list[Item] = []
        self._by_key: dict[tuple[str, str | int | None], Item] = {}

    def find(self, kind: str, item_id: str | None, index: int | None, call_id: str | None = None) -> Item:
        """The item that an event is about, which is new if nothing fits."""
        known = self._by_key
        if item := (item_id and known.get((kind, item_id))) or (call_id and known.get((kind, call_id))):
            return item
        item = known.get((kind, index))
        if not item or item.is_done or (call_id and item.stated.call_id):
            item = self.add(kind, index)
        return item

    def add(self, kind: str, index: int | None) -> Item:
        self._reply.count_hidden(_ITEM_BYTES)
        self.items.append(item := Item(kind))
        self._by_key[kind, index] = self._by_key[kind, None] = item
        return item

    def block_of(self, item: Item) -> OpenBlock:
        item.block = item.block or self._reply.open(BLOCK_TYPES[item.kind])
        return item.block

    def describe(self, item: Item, stated: OutputItem) -> None:
        """Take in all but its text."""
        self._reply.count_hidden(len(stated.encrypted_content or ""))
        for name in stated.__struct_fields__:
            if value := getattr(stated, name):
                setattr(item.stated, name, value)
        self._by_key |= {(item.kind, key): item for key in (stated.id, stated.call_id) if key}
        if item.kind == "function_call":
            block = self.block_of(item)
            block.name = block.name or stated.name or ""
            if stated.call_id and not block.call_id:
                self._reply.identify(block, stated.call_id)

    def conclude(self, item: Item, stated: OutputItem) -> None:
        self.describe(item, stated)
        if not item.is_done or not (item.block and self._reply.content(item.block)):
            self.complete(item, stated.arguments if item.kind == "function_call" else _text(item, stated))
        item.is_done = True

    def complete(self, item: Item, whole: Any) -> None:
        if not whole:
            return
        block, text = self.block_of(item), whole if isinstance(whole, str) else json.dumps(whole)
        # The caller has seen the text so far, but a call is run only once it is whole.
        if item.kind == "function_call" or whole_characters(text).encode().startswith(self._reply.content(block)):
            self._reply.restate(block, text)

    def conclude_all(self, output: list[OutputItem]) -> None:
        """The last event lists every item again, perhaps under new ids or in another order."""
        for kind in filter(None, BLOCK_TYPES):
            listed = [stated for stated in output if stated.type == kind]
            named = [self._by_key.get((kind, stated.id or stated.call_id or "")) for stated in listed]
            taken = set(named)
            others = iter([item for item in self.items if item.kind == kind and item not in taken])
            for stated, item in zip(listed, named, strict=True):
                if item := item or next(others, None):
                    self.conclude(item, stated)
                    stated.type = None
        for stated in output:  # those that no event told of
            if stated.type and stated.type in BLOCK_TYPES:
                self.conclude(self.add(stated.type, None), stated)

    def replay_state(self) -> dict[str, Any] | None:
        """What item_writer.py needs to send the reply back as it came."""
        reasoning = [item.stated for item in self.items if item.kind == "reasoning"]
        # An id with nothing behind it would be looked up among stored items, and so would the ids that follow it.
        can_replay = bool(reasoning) and all(stated.encrypted_content or stated.content for stated in reasoning)
        if not can_replay and not any(item.stated.phase for item in self.items):
            return None
        fields = ["type", "phase", *(["id"] if can_replay else [])]
        output = []
        for item in self.items:
            if item.kind != "reasoning" and item.block:
                output.append(_fields(item.stated, *fields, "status"))
            elif item.kind == "reasoning" and can_replay:
                kept = _fields(item.stated, *fields, "summary", "content", "encrypted_content", "signature", "format")
                output.append({"summary": [], **kept})
        return {"response": {"output": output}}


def _fields(stated: OutputItem, *names: str) -> dict[str, Any]:
    return {name: msgspec.to_builtins(value) for name in names if (value := getattr(stated, name))}


def _text(item: Item, stated: OutputItem) -> str:
    content = [Part(text=stated.content)] if isinstance(stated.content, str) else stated.content or []
    in_full = "".join(part.text or part.refusal or "" for part in content)
    summary = "\n\n".join(part.text for part in stated.summary or () if part.text)
    return summary if "summary" in (item.source or "") else in_full or summary
