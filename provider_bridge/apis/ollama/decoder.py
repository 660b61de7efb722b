"""From Ollama's reply, one JSON object a line, to chunks. Any split of the bytes gives the same reply."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from provider_bridge.apis import provider_errors
from provider_bridge.apis.lenient import QUICK_ERRORS, lenient_decoder
from provider_bridge.apis.think_tags import Piece, ThinkTags
from provider_bridge.protocol import limits
from provider_bridge.protocol.chunks import Usage
from provider_bridge.protocol.failures import CallFailed, event_too_large, explained
from provider_bridge.protocol.reply_writer import OpenBlock, ReplyWriter

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**50)]


class Function(msgspec.Struct, gc=False):
    name: str = ""
    arguments: Any = None


class Call(msgspec.Struct, gc=False):
    function: Function
    id: str | None = None


class Message(msgspec.Struct, gc=False):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[Call] | None = None  # each comes whole


class Event(msgspec.Struct, gc=False):
    message: Message | None = None
    error: Any = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: _Count | None = None  # includes the cached tokens
    prompt_eval_cached_count: _Count | None = None
    eval_count: _Count | None = None


_decode_quickly = msgspec.json.Decoder(Event).decode
_decode_leniently = lenient_decoder(Event)


class OllamaDecoder:
    has_finish_reason = False  # the line that has it also ends the reply

    def __init__(self, reply: ReplyWriter) -> None:
        self._reply = reply
        self._unfinished = bytearray()
        self._blocks: dict[str, OpenBlock] = {}
        self._think_tags = ThinkTags()

    def feed(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n")
        if lines and self._unfinished:
            lines[0], self._unfinished = bytes(self._unfinished) + lines[0], bytearray()
        self._unfinished += rest
        self._read(lines)
        if len(self._unfinished) > limits.CHUNK_BYTES:
            raise event_too_large()

    def end(self) -> None:
        try:
            self._read([bytes(self._unfinished)])
        except CallFailed as error:
            if error.code != "MALFORMED_RESPONSE" or not self._unfinished.startswith(b"{"):
                raise  # otherwise the last line was cut off
        if not self._reply.finish:
            raise CallFailed(explained("STREAM_CLOSED"))

    def _read(self, lines: list[bytes]) -> None:
        for line in lines:
            try:
                events = [_decode_quickly(line)]
            except QUICK_ERRORS:
                events = _decode_leniently(line)
            for event in events:
                if event.error:
                    raise CallFailed(provider_errors.from_error(event.error, self._reply.secrets))
                if event.message:
                    self._write(event.message)
                if event.done:
                    self._finish(event)
                    return

    def _write(self, message: Message) -> None:
        if message.thinking:
            self._append([("reasoning", message.thinking)])
        if message.content and (block := self._blocks.get("text")):
            self._reply.append(block, message.content)
        elif message.content:  # Ollama leaves the tags in if it does not know that the model thinks
            self._append(self._think_tags.feed(message.content))
        for call in message.tool_calls or ():
            self._append(self._think_tags.flush())
            self._write_call(call)

    def _append(self, pieces: Iterable[Piece]) -> None:
        for block_type, text in pieces:
            if block_type not in self._blocks:
                self._blocks[block_type] = self._reply.open(block_type)
            self._reply.append(self._blocks[block_type], text)

    def _write_call(self, call: Call) -> None:
        block, arguments = self._reply.open("tool-call"), call.function.arguments or {}
        block.name = call.function.name.strip()
        self._reply.identify(block, call.id or "")
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        self._reply.append(block, arguments)
        self._reply.close(block)

    def _finish(self, event: Event) -> None:
        self._append(self._think_tags.flush())
        if (prompt := event.prompt_eval_count) or event.eval_count:
            cached = event.prompt_eval_cached_count
            uncached = prompt and max(prompt - (cached or 0), 0)
            self._reply.report_usage(Usage(uncached, event.eval_count or 0, cache_read_tokens=cached))
        if event.done_reason == "length":
            self._reply.end("max-tokens")
        elif not self._reply.block_count:
            raise CallFailed(explained("EMPTY_RESPONSE"))
        elif event.done_reason in (None, "", "stop", "tool_calls"):
            self._reply.end("stop")
        else:
            raise CallFailed(explained("STREAM_CLOSED"))
