"""From the body of a provider's response to chunks, with no I/O. Any split of the bytes gives the same reply."""

from collections.abc import Iterable, Iterator
from typing import Any

from provider_bridge.apis import provider_errors
from provider_bridge.apis.counts import report_counts
from provider_bridge.apis.lenient import QUICK_ERRORS
from provider_bridge.apis.openai_responses.output import BLOCK_TYPES, Item, Output
from provider_bridge.apis.openai_responses.types import Event, OutputItem, Response, decode_leniently, decode_quickly
from provider_bridge.apis.sse import EventReader, payload_of
from provider_bridge.protocol.failures import CallFailed, explained
from provider_bridge.protocol.reply_writer import ReplyWriter

# The type of item that each of these events writes to.
_DELTAS: dict[str | None, str] = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
# The status that each last event stands for. OpenRouter has sent `response.done`.
LAST_EVENTS: dict[str | None, str] = {
    **{f"response.{status}": status for status in ("completed", "incomplete", "failed", "cancelled")},
    "response.done": "completed",
}


class ResponsesDecoder:
    has_finish_reason = False  # the event that has it ends the reply

    def __init__(self, reply: ReplyWriter, max_tokens: int | None) -> None:
        self._reply = reply
        self._max_tokens = max_tokens
        self._reader = EventReader()
        self._output = Output(reply)

    def feed(self, data: bytes) -> None:
        self._translate(self._decoded(self._reader.feed(data)))

    def end(self) -> None:
        is_document = self._reader.is_document
        self._reader.end(lambda rest: self._translate(decode_leniently(rest) if is_document else self._decoded([rest])))
        if not self._reply.finish:
            raise CallFailed(explained("MALFORMED_RESPONSE" if is_document else "STREAM_CLOSED"))

    def _decoded(self, events: list[bytes]) -> Iterator[Event]:
        for event in events:
            name, _, data = event.partition(b"data:")
            try:
                if not name or name.startswith(b"event: response."):
                    yield decode_quickly(data)
                    continue
            except QUICK_ERRORS:
                pass
            yield from decode_leniently(payload_of(event).removesuffix(b"[DONE]"))

    def _translate(self, events: Iterable[Event]) -> None:
        """Every token passes through this loop."""
        append, find = self._reply.append, self._output.find
        for event in events:
            if kind := _DELTAS.get(event.type):
                if (text := event.delta) and type(text) is str:
                    item = find(kind, event.item_id, event.output_index)
                    if item.block and item.source == event.type and item.summary_index == event.summary_index:
                        append(item.block, text)
                    else:
                        self._begin_part(item, event)
            else:
                self._read(event)
                if self._reply.finish:
                    return

    def _begin_part(self, item: Item, event: Event) -> None:
        if item.kind == "reasoning" and item.source not in (None, event.type):
            return
        gap = "\n\n" if item.kind == "reasoning" and item.source else ""
        item.source, item.summary_index = event.type, event.summary_index
        self._reply.append(self._output.block_of(item), gap + event.delta)

    def _read(self, event: Event) -> None:
        output, stated, index = self._output, event.item or OutputItem(), event.output_index
        if status := LAST_EVENTS.get(event.type):
            self._finish(event.response or event, status)
        elif event.type is None and event.status and event.output is not None:
            self._finish(event, event.status)
        elif event.error or event.type == "error":
            raise self._failure({"error": event.error, "message": event.message, "code": event.code})
        elif event.type == "response.function_call_arguments.done":
            output.complete(output.find("function_call", event.item_id, index), event.arguments)
        elif event.type == "response.output_text.done":
            if not (item := output.find("message", event.item_id, index)).block:
                output.complete(item, event.text)
        elif stated.type and stated.type in BLOCK_TYPES:
            if event.type == "response.output_item.added":
                output.describe(output.add(stated.type, index), stated)
            elif event.type == "response.output_item.done":
                output.conclude(output.find(stated.type, stated.id, index, stated.call_id), stated)

    def _finish(self, response: Response, status: str) -> None:
        report_counts(self._reply, response.usage)
        usage = self._reply.usage
        status = response.status if status == "completed" and response.status else status
        if response.error or status not in ("completed", "incomplete"):
            raise self._failure(response.error)
        if isinstance(details := response.incomplete_details, dict) and details.get("reason") == "content_filter":
            raise CallFailed(explained("CONTENT_FILTER"))
        self._output.conclude_all(response.output or [])
        # llama.cpp and Ollama call a reply that met its limit completed.
        met_limit = bool(self._max_tokens and usage and usage.output_tokens == self._max_tokens)
        if met_limit or "incomplete" in (status, *(item.stated.status for item in self._output.items)):
            self._reply.end("max-tokens", self._output.replay_state())
        elif self._reply.block_count:
            self._reply.end("stop", self._output.replay_state())
        else:
            raise CallFailed(explained("EMPTY_RESPONSE"))

    def _failure(self, error: Any) -> CallFailed:
        return CallFailed(provider_errors.from_error(error, self._reply.secrets))
