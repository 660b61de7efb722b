"""Cutting a provider's reply into server-sent events. A reply that is one plain document stays whole."""

import io
from collections.abc import Callable

import msgspec

from provider_bridge.protocol import limits
from provider_bridge.protocol.failures import CallFailed, event_too_large, explained

_BOM = b"\xef\xbb\xbf"
_CR = ord("\r")  # searching bytes for an int is several times quicker than for bytes


class EventReader:
    def __init__(self) -> None:
        self.first_byte = b""
        self.is_document = False
        self._unfinished = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """The events that `data` completes. Each may keep a newline at either end."""
        events = self.whole_events(data)
        if len(events) > 4096:
            # Nearly always every second line is blank, and cutting at one byte is much quicker than at two.
            lines = io.BytesIO(events).readlines()
            if lines[1::2].count(b"\n") * 2 == len(lines):
                return lines[::2]
        return events.split(b"\n\n")[:-1]

    def whole_events(self, data: bytes) -> bytes:
        """The same, uncut: each event ends in a blank line."""
        if not self.first_byte:
            data = data.lstrip(_BOM + b" \t\r\n")
            self.first_byte = data[:1]
            # Content-Type is not to be trusted, but no event starts as JSON does.
            self.is_document = self.first_byte in (b"{", b"[")
        if self._after_cr or _CR in data:
            data = self._with_plain_newlines(data)
        unfinished = self._unfinished
        if not unfinished and data.endswith(b"\n\n") and not self.is_document:
            return data
        searched = max(len(unfinished) - 1, 0)
        unfinished += data
        blank = -1 if self.is_document else unfinished.rfind(b"\n\n", searched)
        size = len(unfinished) if blank < 0 else unfinished.find(b"\n\n", searched)
        if size > limits.CHUNK_BYTES:
            raise event_too_large()
        if blank < 0:
            return b""
        events, self._unfinished = bytes(memoryview(unfinished)[: blank + 2]), unfinished[blank + 2 :]
        return events

    def rest(self) -> bytes:
        """What is left once the body has ended: the document, or an event with no blank line after it."""
        return bytes(self._unfinished)

    def end(self, read: Callable[[bytes], None]) -> None:
        """Have a decoder read the rest. An event that was cut off is passed over, so the reply is left unfinished."""
        if self.first_byte == b"<":
            raise CallFailed(explained("MALFORMED_RESPONSE"))
        try:
            read(self.rest())
        except CallFailed as error:
            if error.code != "MALFORMED_RESPONSE" or self.is_document:
                raise

    def _with_plain_newlines(self, data: bytes) -> bytes:
        if not data:
            return data
        rest = data.removeprefix(b"\n") if self._after_cr else data
        self._after_cr = data.endswith(b"\r")
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _quoted(text: bytes) -> bytes:
    return msgspec.json.encode(text.decode(errors="replace"))


def payload_of(event: bytes) -> bytes:
    """The event's data as JSON. Empty for a comment or a ping."""
    name, lines = b"", []
    for line in event.split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"event":
            name = value.strip()
        elif field == b"data":
            lines.append(value)
        elif field == b"error":  # llama.cpp's own field
            name = field
            lines.append(value)
    payload = b"\n".join(lines).strip()
    if name == b"error":
        return b'{"error":%s}' % (payload if payload.startswith(b"{") else _quoted(payload) if payload else b"true")
    return b"" if name in (b"ping", b"keepalive", b"heartbeat") else payload
