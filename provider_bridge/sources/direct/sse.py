"""The JSON payloads in a provider's reply: server-sent events, or one plain document."""

from provider_bridge.protocol import limits
from provider_bridge.protocol.failures import over_limit

_BOM = b"\xef\xbb\xbf"
_LF = ord("\n")  # searching bytes for an int is several times quicker than for bytes
_CR = ord("\r")


class Payloads:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._first_byte = b""
        self._after_cr = False

    @property
    def is_document(self) -> bool:
        """Content-Type is not to be trusted, but no event starts as JSON does."""
        return self._first_byte in (b"{", b"[")

    @property
    def is_markup(self) -> bool:
        return self._first_byte == b"<"

    def feed(self, data: bytes) -> list[bytes]:
        if not self._first_byte:
            data = data.lstrip(_BOM + b" \t\r\n")
            self._first_byte = data[:1]
        searched = max(len(self._buffer) - 1, 0)
        self._buffer += self._with_plain_newlines(data) if self._after_cr or _CR in data else data
        end = -1 if self.is_document else self._buffer.rfind(b"\n\n", searched)
        events = []
        if end >= 0:
            events = bytes(memoryview(self._buffer)[:end]).split(b"\n\n")
            del self._buffer[: end + 2]
        if len(self._buffer) > limits.CHUNK_BYTES or (
            end > limits.CHUNK_BYTES and max(map(len, events)) > limits.CHUNK_BYTES
        ):
            raise over_limit("An event from the provider", limits.CHUNK_BYTES)
        return [event[5:] if event[:5] == b"data:" and _LF not in event else _payload(event) for event in events]

    def rest(self) -> bytes:
        """What is left once the body has ended: a plain document, or an event with no blank line after it."""
        return bytes(self._buffer) if self.is_document else _payload(bytes(self._buffer))

    def _with_plain_newlines(self, data: bytes) -> bytes:
        if not data:
            return data
        rest = data.removeprefix(b"\n") if self._after_cr else data
        self._after_cr = data.endswith(b"\r")
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _payload(event: bytes) -> bytes:
    """Empty for a comment or a ping."""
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
        return b'{"error":%s}' % (payload if payload.startswith(b"{") else b"true")
    return b"" if name in (b"ping", b"keepalive", b"heartbeat") else payload
