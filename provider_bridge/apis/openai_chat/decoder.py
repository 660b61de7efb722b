"""From the body of a provider's reply to chunks, with no I/O. Any split of the bytes gives the same reply."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from provider_bridge.apis import provider_errors
from provider_bridge.apis.counts import merge_usage, report_counts
from provider_bridge.apis.lenient import QUICK_ERRORS
from provider_bridge.apis.openai_chat.reasoning_details import joined_details
from provider_bridge.apis.openai_chat.tool_calls import ToolCalls
from provider_bridge.apis.openai_chat.types import (
    CallFragment,
    Choice,
    Delta,
    Event,
    decode_leniently,
    decode_quickly,
)
from provider_bridge.apis.sse import EventReader, payload_of
from provider_bridge.apis.think_tags import Piece, ThinkTags
from provider_bridge.protocol.chunks import BlockType, FinishKind
from provider_bridge.protocol.failures import CallFailed, explained
from provider_bridge.protocol.redaction import without_secrets
from provider_bridge.protocol.reply_writer import OpenBlock, ReplyWriter

_NATURAL_ENDS = {
    "stop", "end", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call", "tool_use"
}  # fmt: skip
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length"}
# Callers retry or compact by these codes. Any other finish reason is its own code.
FAILURES = {
    **dict.fromkeys(("error", "network_error", "server_error", "insufficient_system_resource"), "SERVER"),
    **dict.fromkeys(("model_context_window_exceeded", "context_length_exceeded"), "CONTEXT_WINDOW_EXCEEDED"),
}


class ChatDecoder:
    def __init__(self, reply: ReplyWriter, tool_names: Collection[str]) -> None:
        self._reply = reply
        self._reader = EventReader()
        self._tool_calls = ToolCalls(reply, tool_names)
        self._text: OpenBlock | None = None
        self._reasoning: OpenBlock | None = None
        self._think_tags = ThinkTags()
        self._details: list[dict[str, Any]] = []
        self._finish_reason = ""
        self._usage: dict[str, Any] = {}
        self._usage_is_new = False

    @property
    def has_finish_reason(self) -> bool:
        return bool(self._finish_reason)

    def feed(self, data: bytes) -> None:
        self._read(self._reader.feed(data))

    def end(self) -> None:
        self._reader.end(lambda rest: self._read([rest]))
        if not self._reply.finish:
            if not self._finish_reason:
                raise CallFailed(explained("STREAM_CLOSED"))
            self._finish()

    def _read(self, events: list[bytes]) -> None:
        try:
            self._translate(self._decoded(events))
        finally:
            if self._usage_is_new:  # read once a batch, since some servers count in every event
                report_counts(self._reply, self._usage)
                self._usage_is_new = False

    def _decoded(self, events: list[bytes]) -> Iterator[Event]:
        for event in events:
            try:
                yield decode_quickly(event.removeprefix(b"data:"))
            except QUICK_ERRORS:
                payload = event.rstrip() if self._reader.is_document else payload_of(event)
                yield from decode_leniently(payload.removesuffix(b"[DONE]"))
                if payload.endswith(b"[DONE]"):
                    self._finish()
                    return

    def _translate(self, events: Iterable[Event]) -> None:
        """Every token passes through this loop, so plain text costs only one call from it."""
        append = self._reply.append
        for event in events:
            if event.usage or event.error or event.message or event.x_groq:
                self._read_extras(event)
            for choice in event.choices or ():
                if delta := choice.delta:
                    if thought := delta.reasoning_content or delta.reasoning or delta.reasoning_text:
                        self._write("reasoning", thought)
                    if type(text := delta.content) is str and (block := self._text):
                        append(block, text)
                    elif text or text == 0:
                        self._write("text", text)
                    if delta.tool_calls or delta.function_call or delta.refusal or delta.reasoning_details:
                        self._read_rest(delta)
                if choice.finish_reason or choice.message or choice.usage or choice.error:
                    self._conclude(choice)

    def _read_extras(self, event: Event) -> None:
        self._count(event.usage or (isinstance(event.x_groq, dict) and event.x_groq.get("usage")))
        if event.error or (isinstance(event.message, str) and event.choices is None):
            error = {"error": event.error, "message": event.message, "code": event.code}
            raise CallFailed(provider_errors.from_error(error, self._reply.secrets))

    def _read_rest(self, delta: Delta) -> None:
        if delta.refusal and not delta.content:
            self._write("text", delta.refusal)
        if isinstance(details := delta.reasoning_details, list):
            self._details += [detail for detail in details if isinstance(detail, dict)]
            self._reply.count_hidden(len(repr(details)), "The reply's reasoning")
        if delta.tool_calls or delta.function_call:
            self._append(self._think_tags.flush())
            for fragment in delta.tool_calls or [CallFragment(function=delta.function_call)]:
                self._tool_calls.add(fragment)

    def _append(self, pieces: Iterable[Piece]) -> None:
        for block_type, text in pieces:
            if block_type == "text":
                self._text = self._text or self._reply.open("text")
                self._reply.append(self._text, text)
            else:
                self._write("reasoning", text)

    def _write(self, block_type: BlockType, content: Any) -> None:
        if type(content) is str and block_type == "text":
            self._append([("text", content)] if self._text else self._think_tags.feed(content))
        elif type(content) is str:
            self._reasoning = self._reasoning or self._reply.open("reasoning")
            self._reply.append(self._reasoning, content)
        elif isinstance(content, list):
            for part in filter(None, content):
                self._write(block_type, part)
        elif not isinstance(content, dict):
            self._write(block_type, json.dumps(content))  # a token such as 42, sent as a number
        elif thinking := content.get("thinking"):
            self._write("reasoning", thinking)
        elif text := content.get("text"):
            self._write("reasoning" if content.get("type") in ("thinking", "reasoning") else block_type, text)

    def _conclude(self, choice: Choice) -> None:
        self._count(choice.usage)
        if choice.error:
            raise CallFailed(provider_errors.from_error(choice.error, self._reply.secrets))
        if message := choice.message:  # it repeats whatever has come as deltas
            self._append(self._think_tags.flush())
            for index, fragment in enumerate(message.tool_calls or ()):
                fragment.index = index
            if not self._reply.block_count:
                self._translate([Event([Choice(message)])])
            elif not self._tool_calls.latest:
                self._read_rest(Delta(tool_calls=message.tool_calls))
        reason = choice.finish_reason or ("stop" if choice.message and self._reader.is_document else "")
        if str(choice.native_finish_reason).lower() in _CUT_OFF:  # OpenRouter may call a cut-off tool call complete
            reason = "length"
        if reason.strip() and (not self._finish_reason or self._finish_reason.lower() in _NATURAL_ENDS):
            self._finish_reason = reason.strip()

    def _count(self, usage: Any) -> None:
        if isinstance(usage, dict):
            merge_usage(self._usage, usage)
            self._usage_is_new = True

    def _finish(self) -> None:
        self._append(self._think_tags.flush())
        reason = self._finish_reason.lower() or "stop"
        kind: FinishKind = "stop"
        if reason in _CUT_OFF:
            kind = "max-tokens"
        elif reason not in _NATURAL_ENDS:
            raise CallFailed(explained(self._failure_code()))
        elif not self._finish_reason and self._tool_calls.stop_midway:
            raise CallFailed(explained("STREAM_CLOSED"))
        elif not self._reply.block_count:
            raise CallFailed(explained("EMPTY_RESPONSE"))
        replayed = {"extraContent": self._tool_calls.extra_content, "reasoningDetails": joined_details(self._details)}
        response = {name: value for name, value in replayed.items() if value}
        self._reply.end(kind, {"response": response} if response else None)

    def _failure_code(self) -> str:
        """A code is logged, so it is one word and no secret. Gemini adds details after a colon."""
        word = without_secrets(self._finish_reason[:200], self._reply.secrets).partition(":")[0].lower()
        if not re.fullmatch(r"[a-z_-]{1,40}", word):
            return "MALFORMED_RESPONSE"
        return FAILURES.get(word) or word.upper().replace("-", "_")
