"""From a request's conversation to `messages`, whose roles alternate and which hold no empty block."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from provider_bridge.apis import replay
from provider_bridge.apis.anthropic.options import MessagesCompat
from provider_bridge.apis.history import Fields, arguments_object, fitting_call_id, in_slices, marked_as_system
from provider_bridge.protocol.blocks import Block, Image, Reasoning, Text, ToolCall, ToolResult
from provider_bridge.protocol.requests import RawMessage, RawRequest, text_of
from provider_bridge.protocol.steps import Steps

ACCEPTED_IDS = r"[A-Za-z0-9_-]{1,64}"

_BLANK = re.compile(rb'"(?: |\\[fnrt])*+"')


class _Thought(msgspec.Struct):
    """A block of thinking as the provider sent it, which is how it must go back."""

    after: int  # how many blocks of text and tool calls came before it
    block: Raw


class _Replayed(msgspec.Struct):
    thinking: list[_Thought]


_STATE = msgspec.json.Decoder(replay.State[_Replayed])


def is_blank(text: Raw) -> bool:
    return bool(_BLANK.match(memoryview(text)))


def written_messages(
    request: RawRequest, conversation: list[RawMessage], compat: MessagesCompat
) -> Steps[list[Fields]]:
    writer = _Writer(request, compat)
    for messages in in_slices(conversation):
        for message in messages:
            writer.write(message)
        yield
    # Without this, an empty prompt would ask the model to continue its own last message.
    is_answer_due = not conversation or conversation[-1].role != "assistant"
    if not writer.written or (is_answer_due and writer.written[-1]["role"] == "assistant"):
        writer.written.append({"role": "user", "content": [{"type": "text", "text": "(empty)"}]})
    return writer.written


class _Writer:
    def __init__(self, request: RawRequest, compat: MessagesCompat) -> None:
        self.written: list[Fields] = []
        self._request = request
        self._compat = compat
        self._sent_ids: dict[str, str] = {}  # by the id in the request, for its latest call
        self._call_count = 0
        self._result_count = 0  # in the last message

    def write(self, message: RawMessage) -> None:
        content = message.content
        if message.role == "assistant":
            self._add("assistant", self._assistant(message))
        elif message.role == "system":
            self._add("user", [] if is_blank(text := text_of(content)) else _parts([Text(marked_as_system(text))]))
        elif content and type(content[0]) is ToolResult:
            self._turn_of("user").insert(self._result_count, self._result(content[0]))  # results must come first
            self._result_count += 1
        else:
            self._add("user", _parts(content))

    def _add(self, role: str, blocks: list[Any]) -> None:
        if blocks:
            self._turn_of(role).extend(blocks)

    def _turn_of(self, role: str) -> list[Any]:
        if not self.written or self.written[-1]["role"] != role:
            self.written.append({"role": role, "content": []})
            self._result_count = 0
        content: list[Any] = self.written[-1]["content"]
        return content

    def _result(self, result: ToolResult[Raw]) -> Fields:
        sent_id = self._sent_ids.get(result.tool_call_id) or fitting_call_id(result.tool_call_id, ACCEPTED_IDS)
        fields: Fields = {"type": "tool_result", "tool_use_id": sent_id}
        if parts := _parts(result.content):
            fields["content"] = parts
        if result.is_error:
            fields = {"content": "The tool failed.", **fields, "is_error": True}  # an error may not be empty
        return fields

    def _assistant(self, message: RawMessage) -> list[Any]:
        """Reasoning with no signature is another model's, and is left out."""
        state = replay.state_of(message, self._request, _STATE)
        thoughts = state.thinking if state else []
        blocks: list[Any] = []
        for block in message.content:
            if type(block) is ToolCall:
                blocks.append(self._call(block))
            elif type(block) is not Reasoning:
                blocks += _parts([block])
            elif self._compat.allow_empty_signature and not thoughts and not is_blank(block.text):
                blocks.append({"type": "thinking", "thinking": block.text, "signature": ""})
        if blocks:  # a message may not be thinking alone
            for number, thought in enumerate(thoughts):
                blocks.insert(min(max(thought.after, 0) + number, len(blocks) - 1), thought.block)
        return blocks

    def _call(self, call: ToolCall[Raw]) -> Fields:
        # Some providers number their calls afresh in each reply, but here no id may come twice.
        self._call_count += 1
        unique = f"{call.id}_{self._call_count}" if call.id in self._sent_ids else call.id
        self._sent_ids[call.id] = sent_id = fitting_call_id(unique, ACCEPTED_IDS)
        return {"type": "tool_use", "id": sent_id, "name": call.name, "input": arguments_object(call.arguments)}


def _parts(blocks: list[Block[Raw]]) -> list[Fields]:
    parts: list[Fields] = []
    for block in blocks:
        if type(block) is Image:
            source = {"type": "base64", "media_type": block.media_type, "data": block.data}
            parts.append({"type": "image", "source": source})
        elif type(block) is ToolResult:
            parts += _parts(block.content)
        elif type(block) is Text and not is_blank(block.text):
            parts.append({"type": "text", "text": block.text})
    return parts
