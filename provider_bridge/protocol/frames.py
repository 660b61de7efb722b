"""The framed protocol: a 4-byte big-endian length, a kind byte, then that many bytes of JSON.

bundle_template/frames.js is the same codec in JavaScript; tests/data/frames.json keeps the two in step.
"""

import struct
from typing import Literal

from provider_bridge.protocol import limits
from provider_bridge.protocol.failures import Refused, too_large
from provider_bridge.protocol.records import Record, encode

VERSION = 1

HELLO = b"H"
CATALOG = b"C"
HEALTH = b"S"
RELOAD = b"R"
SWITCH = b"X"
GENERATE = b"G"
ACCEPTED = b"A"
CHUNKS = b"D"
ERROR = b"E"
# On the DSH link only:
PROVIDERS = b"P"
SPARE_WANTED = b"W"
HEARTBEAT = b"B"
BODY = b"Y"  # part of a provider's response, which is not JSON

_HEADER = struct.Struct(">Ic")


class Hello(Record):
    version: int
    role: Literal["caller", "control", "spare"] = "caller"
    boot: str = ""  # tells one run of the DSH plugin from another
    software: str = ""
    app: str = ""  # the name that a caller's usage is recorded under


class CatalogQuery(Record, forbid_unknown_fields=True):
    watch: bool = False


class NoFields(Record, forbid_unknown_fields=True):
    pass


class Accepted(Record):
    instance_id: str


class Error(Record):
    error: str
    code: str
    status: int
    retry_after: int | None = None

    @classmethod
    def of(cls, refusal: Refused) -> "Error":
        return cls(str(refusal), refusal.code, refusal.status, refusal.retry_after)

    def refusal(self) -> Refused:
        return Refused(self.status, self.code, self.error, self.retry_after)


def header(kind: bytes, length: int) -> bytes:
    return _HEADER.pack(length, kind)


def frame(kind: bytes, payload: bytes) -> bytes:
    return _HEADER.pack(len(payload), kind) + payload


def record_frame(kind: bytes, record: Record) -> bytes:
    return frame(kind, encode(record))


HELLO_FRAME = record_frame(HELLO, Hello(VERSION))


def check_version(hello: Hello) -> None:
    if hello.version != VERSION:
        message = f"The daemon speaks protocol version {VERSION}, not {hello.version}. Upgrade the older side."
        raise Refused(400, "PROTOCOL_MISMATCH", message)


class FrameReader:
    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def buffered(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next(self) -> tuple[bytes, bytearray] | None:
        """The next whole frame as (kind, payload). An oversized one is refused on its header alone."""
        buffer = self._buffer
        if len(buffer) < _HEADER.size:
            return None
        length, kind = _HEADER.unpack_from(buffer)
        if length > limits.REQUEST_BYTES:
            raise too_large("A frame", limits.REQUEST_BYTES)
        end = _HEADER.size + length
        if len(buffer) < end:
            return None
        if len(buffer) == end:  # the usual case, and no copy
            payload, self._buffer = buffer, bytearray()
            del payload[: _HEADER.size]
        else:
            payload = buffer[_HEADER.size : end]
            del buffer[:end]
        return kind, payload
