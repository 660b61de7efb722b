"""From the body of a provider's message to chunks, with no I/O. Any split of the bytes gives the same reply.

Gateways leave out a block's start or stop, give several blocks one index, put a block's whole content in its start,
and sign thinking after it has stopped. So every block stays open until the reply ends.
"""

import json
from typing import Any

import msgspec

from provider_bridge.apis import provider_errors
from provider_bridge.apis.anthropic.usage import report_usage
from provider_bridge.apis.lenient import QUICK_ERRORS, lenient_decoder
from provider_bridge.apis.sse import EventReader, payload_of
from provider_bridge.protocol.chunks import BlockType
from provider_bridge.protocol.failures import CallFailed, explained, failed
from provider_bridge.protocol.reply_writer import OpenBlock, ReplyWriter

_NATURAL_ENDS = ("end_turn", "tool_use", "stop_sequence", "stop", "tool_calls")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "pause_turn", "length")
_FAILURES = {"refusal": "CONTENT_FILTER", "sensitive": "CONTENT_FILTER", "error": "SERVER"}
_EVENTS = (
    None, "message", "message_start", "message_delta", "message_stop", "content_block_start", "content_block_delta",
    "error",
)  # fmt: skip
_OVERLOADED = 529
_DELTA_START = b"event: content_block_delta\ndata:"


class _Part(msgspec.Struct, gc=False):
    """A content block or a delta, of any type."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None
    usage: Any = None


class _Event(msgspec.Struct, gc=False):
    """Or a whole message."""

    type: str | None = None
    index: int | None = None
    delta: _Part | None = None
    content_block: _Part | None = None
    message: _Part | str | None = None
    content: list[_Part] | None = None
    stop_reason: str | None = None
    usage: Any = None
    error: Any = None


_decode_quickly = msgspec.json.Decoder(_Event).decode
_decode_objects = lenient_decoder(dict[str, Any])


def _decode_leniently(payload: bytes) -> list[_Event]:
    """A newer kind of event may use a key in another way, so it is passed over."""
    known = [fields for fields in _decode_objects(payload) if fields.get("type") in _EVENTS or "error" in fields]
    try:
        return msgspec.convert(known, list[_Event])
    except (msgspec.ValidationError, UnicodeEncodeError):  # the second is for half a character in a key
        raise CallFailed(explained("MALFORMED_RESPONSE")) from None


class _Block:
    def __init__(self, stated: _Part) -> None:
        self.stated = stated
        self.signature = [stated.signature or ""]
        self.written: OpenBlock | None = None  # once it has something to show


class MessagesDecoder:
    def __init__(self, reply: ReplyWriter) -> None:
        self._reply = reply
        self._reader = EventReader()
        self._blocks: list[_Block] = []
        self._by_index: dict[int | None, _Block] = {}
        self._stop_reason = ""
        self._usage: dict[str, Any] = {}

    @property
    def has_finish_reason(self) -> bool:
        return bool(self._stop_reason)

    def feed(self, data: bytes) -> None:
        """Every token passes through this loop, so text costs only one call from it."""
        append, by_index = self._reply.append, self._by_index
        for lines in self._reader.feed(data):
            try:
                event = _decode_quickly(lines.removeprefix(_DELTA_START))
            except QUICK_ERRORS:
                self._read_payload(payload_of(lines))
            else:
                text, block = event.delta and event.delta.text, by_index.get(event.index)
                if text and block and (written := block.written) and written.type == "text":
                    append(written, text)
                    continue
                self._read(event)
            if self._reply.finish:
                return

    def end(self) -> None:
        self._reader.end(lambda rest: self._read_payload(rest if self._reader.is_document else payload_of(rest)))
        if not self._reply.finish:
            if not self._stop_reason:
                raise CallFailed(explained("STREAM_CLOSED"))
            self._finish()

    def _read_payload(self, payload: bytes) -> None:
        for event in _decode_leniently(payload.removesuffix(b"[DONE]")):
            if not self._reply.finish:
                self._read(event)

    def _read(self, event: _Event) -> None:
        if event.usage or event.message:
            stated = event.message.usage if isinstance(event.message, _Part) else event.usage
            report_usage(self._reply, self._usage, stated)
        if event.error or event.type == "error":
            error = {"error": event.error, "message": event.message if isinstance(event.message, str) else None}
            failure = provider_errors.from_error(error, self._reply.secrets)
            if "overloaded_error" in str(event.error):  # callers wait longer for this than for other errors
                failure.status = _OVERLOADED
            raise CallFailed(failure)
        if event.content_block:
            self._start(event.index, event.content_block)
        elif event.type == "message_stop":
            self._finish()
        elif event.type == "message_delta":
            self._stop_reason = (event.delta and event.delta.stop_reason) or self._stop_reason
        elif event.delta:
            self._write(event.index, event.delta)
        elif event.content is not None and self._reader.is_document:
            for index, part in enumerate(event.content):
                self._start(index, part)
            self._stop_reason = event.stop_reason or "end_turn"

    def _start(self, index: int | None, stated: _Part) -> _Block:
        block = self._by_index[index] = _Block(stated)
        self._blocks.append(block)
        self._reply.count_hidden(len(repr(stated)))
        if stated.type == "tool_use":
            block.written = self._reply.open("tool-call")
            block.written.name = stated.name or ""
            self._reply.identify(block.written, stated.id or "")
        elif stated.type in ("text", "thinking"):
            self._write(index, _Part(text=stated.text, thinking=stated.thinking))
        return block

    def _write(self, index: int | None, delta: _Part) -> None:
        if delta.thinking:
            self._append(self._block(index, "thinking"), "reasoning", delta.thinking)
        if delta.signature:
            self._block(index, "thinking").signature.append(delta.signature)
            self._reply.count_hidden(len(delta.signature))
        if delta.text:
            self._append(self._block(index, "text"), "text", delta.text)
        if delta.partial_json:
            block = self._by_index.get(index)
            if not block or block.stated.type in ("text", "thinking"):
                raise failed("MALFORMED_RESPONSE", "The provider sent arguments for a tool call that it never began.")
            if block.written:  # otherwise the tool is the server's own
                self._reply.append(block.written, delta.partial_json)

    def _block(self, index: int | None, kind: str) -> _Block:
        block = self._by_index.get(index)
        if block and block.stated.type == kind:
            return block
        started = self._start(index, _Part(kind))
        if block and block.stated.type == "tool_use":  # its arguments may go on
            self._by_index[index] = block
        return started

    def _append(self, block: _Block, block_type: BlockType, text: str) -> None:
        block.written = block.written or self._reply.open(block_type)
        self._reply.append(block.written, text)

    def _finish(self) -> None:
        reason = self._stop_reason or "end_turn"
        if reason == "schema_enforcement_failed":
            raise failed("SCHEMA_ENFORCEMENT_FAILED", "The model's output did not match the schema. Try again.")
        if reason not in (*_NATURAL_ENDS, *_CUT_OFF):
            raise CallFailed(explained(_FAILURES.get(reason, "MALFORMED_RESPONSE")))
        if not self._reply.block_count and reason == "model_context_window_exceeded":
            raise CallFailed(explained("CONTEXT_WINDOW_EXCEEDED"))
        if not self._reply.block_count and reason not in _CUT_OFF:
            raise CallFailed(explained("EMPTY_RESPONSE"))
        for block in self._blocks:
            if block.written and block.written.type == "tool-call":
                self._complete_call(block.written, block.stated.input)
        thoughts = self._thoughts()
        self._reply.end("max-tokens" if reason in _CUT_OFF else "stop", {"response": thoughts} if thoughts else None)

    def _complete_call(self, call: OpenBlock, stated_input: Any) -> None:
        arguments = self._reply.content(call)
        if stated_input and not arguments:
            is_text = isinstance(stated_input, str)
            self._reply.append(call, stated_input if is_text else json.dumps(stated_input, ensure_ascii=False))
        elif not self._stop_reason and not arguments.rstrip().endswith(b"}"):
            raise CallFailed(explained("STREAM_CLOSED"))

    def _thoughts(self) -> dict[str, Any] | None:
        """They are kept whole, text and all, because callers merge reasoning or do not send it back."""
        thoughts, shown = [], 0
        for block in self._blocks:
            kind, content = block.stated.type, self._reply.content(block.written) if block.written else b""
            if kind == "redacted_thinking":
                thoughts.append({"after": shown, "block": {"type": kind, "data": block.stated.data}})
            elif kind == "thinking":
                fields = {"type": kind, "thinking": content.decode(), "signature": "".join(block.signature)}
                thoughts.append({"after": shown, "block": fields})
            elif kind == "tool_use" or content.strip():
                shown += 1
        return {"thinking": thoughts} if thoughts else None
