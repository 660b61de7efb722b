"""A call in the route's own API, whose body and events pass as they are.

Most events are never decoded. Only those that hold one of the API's markers are read, for usage, the end and errors.
"""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import msgspec

from provider_bridge.apis import ProviderRequest, provider_errors
from provider_bridge.apis.errors import ApiError
from provider_bridge.apis.incoming import ANY, NULL, IncomingRequest
from provider_bridge.apis.lenient import QUICK_ERRORS
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.apis.sse import EventReader, payload_of
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import Finish, Reason
from provider_bridge.protocol.failures import CallFailed, explained, failed
from provider_bridge.protocol.parsing import parse_part
from provider_bridge.protocol.records import encode, whole_characters
from provider_bridge.protocol.redaction import without_secrets
from provider_bridge.protocol.reply_buffer import ReplyBuffer
from provider_bridge.protocol.steps import Steps

Event = dict[str, Any]

DONE: Event = {"done": True}  # stands for `data: [DONE]`

_NEAR_THE_END = repeat(-16 * 1024)
_EVENT_START = re.compile(rb"\s*[a-z]*:")  # a field or a comment, not a web page or plain text
_NEWLINE = ord("\n")
_WIRE_BYTES_PER_BYTE = 25  # an event holds about one token, in 100 bytes or more
_FIELDS_THAT_ADD_INPUT = ("previous_response_id", "conversation", "prompt", "mcp_servers", "web_search_options")
_MARKS_THAT_ADD_INPUT = (b'url":"http', b'url": "http', b'"file_id"', b'"item_reference"', b'"web_', b'"file_search"')
_MERGED_BYTES = 4096
PASSED_HEADERS = rb"x-request-id|request-id|x-ratelimit-|anthropic-ratelimit-"  # how their names start


class Relay(ReplyBuffer):
    """To the broker it is a request, and to the route both the decoder and the reply. Each API has a subclass."""

    reply_field: str  # a whole reply has it
    markers: tuple[bytes, ...]
    closing_markers: tuple[bytes, ...] = ()  # little follows their events, so only the end of a batch is searched
    instance_id = purpose = None
    is_billed = True  # False keeps it out of the ledger and the budgets
    has_finish_reason = False
    answers = 1  # each of which may reach `max_tokens`

    def __init__(self, incoming: IncomingRequest, model: Model, max_tokens: int | None) -> None:
        super().__init__()
        self.incoming = incoming
        self.provider, self.model = model.provider_id, model.model
        self.max_tokens = max_tokens  # as the caller asked
        self.headers: dict[str, str] = {}  # of the provider's response, for the caller
        self.stated_error: Mapping[str, Any] = {}
        self._reader = EventReader()
        self._output: list[bytes] = []
        self._size_taken = 0

    @property
    def text_size(self) -> int:
        return self.size // _WIRE_BYTES_PER_BYTE if self.incoming.is_streamed else self.size

    def may_add_input(self) -> bool:
        """Whether the provider may read more than the body holds: a stored conversation, a file or the web."""
        fields, body = self.incoming.fields, self.incoming.body
        is_named = any(fields.get(name, NULL) != NULL for name in _FIELDS_THAT_ADD_INPUT)
        return is_named or any(mark in body for mark in _MARKS_THAT_ADD_INPUT)

    @property
    def is_complete(self) -> bool:
        return self.has_finish_reason and self.usage is not None and not self._output

    @abstractmethod
    def rewrite(self, fields: dict[str, Any], route: Route, model: RouteModel) -> Steps[ProviderRequest]:
        """Apply the route's settings to the body's `fields`, and name the path and the caller's headers that pass."""

    @abstractmethod
    def watch(self, event: Event) -> bool:
        """Read an event with a marker, or a whole reply. False hides it from the caller."""

    @abstractmethod
    def error_event(self, error: ApiError) -> bytes: ...

    def encode(self, route: Route, model: RouteModel, secrets: Sequence[str]) -> Steps[ProviderRequest]:
        self.secrets = secrets
        fields: dict[str, Any] = {**self.incoming.fields, "model": self.model}
        request = yield from self.rewrite(fields, route, model)
        for name in route.extra_body.keys() & fields.keys():  # decoded, so that the two can be merged
            fields[name] = parse_part(ANY, msgspec.Raw(encode(fields[name])), f"$.{name}")
        return request._replace(body=encode(route.with_extra_body(fields)))

    def release(self) -> None:
        self.incoming.release()

    def keep_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if not any(secret in value for secret in self.secrets):
                self.headers[name] = value

    def keep_error(self, body: bytes) -> None:
        self._keep_error(_decoded(body).get("error"))
        self.headers |= {name: without_secrets(value, self.secrets) for name, value in self.headers.items()}

    def failure(self, error: Any) -> CallFailed:
        """What `watch` raises for an error object."""
        self._keep_error(error)
        return CallFailed(provider_errors.from_error(error, self.secrets))

    def succeed(self) -> None:
        """What `watch` calls at the stream's last event."""
        self.finish = Finish(Reason("stop"))

    def feed(self, data: bytes) -> None:
        events = self._reader.whole_events(data)
        if not events:
            return
        if not self.size and (not self.incoming.is_streamed or not _EVENT_START.match(events)):
            raise CallFailed(explained("MALFORMED_RESPONSE"))
        self._watch_marked(events)

    def end(self) -> None:
        rest = self._reader.rest()
        if self._reader.is_document:
            if not (reply := _decoded(rest)):
                raise CallFailed(explained("MALFORMED_RESPONSE"))
            self.watch(reply)
            if reply.get(self.reply_field) is None and not self.usage:
                raise CallFailed(explained("MALFORMED_RESPONSE"))
            if self.incoming.is_streamed:
                raise failed("MALFORMED_RESPONSE", "The provider did not answer with a stream. Ask for a whole reply.")
            self._pass(rest)
        elif self._reader.first_byte == b"<":
            raise CallFailed(explained("MALFORMED_RESPONSE"))
        else:
            if _event(rest):  # it lacks only its blank line
                self._watch_marked(rest.rstrip() + b"\n\n")
            if not (self.finish or self.has_finish_reason):
                raise CallFailed(explained("STREAM_CLOSED"))
        self.succeed()

    def backlog(self) -> int:
        if len(self._output) > 1 and len(self._output[-2]) < _MERGED_BYTES:
            self._output[-2:] = [b"".join(self._output[-2:])]
        return self.size - self._size_taken

    def take(self) -> bytes:
        output, self._output, self._size_taken = self._output, [], self.size
        return b"".join(output)

    def _watch_marked(self, events: bytes) -> None:
        """Pass the events on, stopping at each that holds a marker."""
        found = [*map(events.find, self.markers), *map(events.find, self.closing_markers, _NEAR_THE_END)]
        passed = 0
        while max(found) >= 0 and not self.finish:
            marked = min(at for at in found if at >= 0)
            blank, end = events.rfind(b"\n\n", passed, marked), events.index(b"\n\n", marked) + 2
            start = blank + 2 if blank >= 0 else passed
            self._pass(events[passed:start])
            if self.watch(_event(events[start : end - 2])):
                self._pass(events[start:end])
            passed, markers = end, self.markers + self.closing_markers
            found = [
                events.find(marker, end) if 0 <= at < end else at for marker, at in zip(markers, found, strict=True)
            ]
        if not self.finish:
            self._pass(events[passed:])

    def _pass(self, data: bytes) -> None:
        self._output.append(data)
        self.size += len(data)

    def _keep_error(self, error: Any) -> None:
        if isinstance(error, dict) and "message" not in error:  # an event named `error` may have its own wrapper
            error = error.get("error")
        if isinstance(error, dict) and isinstance(error.get("message"), str):
            text = whole_characters(json.dumps(error, ensure_ascii=False))
            self.stated_error = _decoded(without_secrets(text, self.secrets).encode())


def _event(event: bytes) -> Event:
    is_one_line = event.startswith(b"data:") and _NEWLINE not in event
    payload = event[5:].strip() if is_one_line else payload_of(event)
    return DONE if payload == b"[DONE]" else _decoded(payload)


def _decoded(payload: bytes) -> Event:
    """Empty unless it is a JSON object."""
    try:
        value = msgspec.json.decode(payload)
    except QUICK_ERRORS:
        try:  # half a character, or NaN
            value = json.loads(payload.decode(errors="replace"), strict=False)
        except (ValueError, RecursionError):
            return {}
    return value if isinstance(value, dict) else {}
