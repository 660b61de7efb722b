"""Reading, measuring and joining JSON without building its values, which can take many times its size."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from provider_bridge.protocol.records import encode
from provider_bridge.protocol.steps import BYTES_A_STEP, Steps

T = TypeVar("T")

QUOTE = ord('"')

# Escaped backslashes and whole pairs are matched too, so that the scan never starts inside one.
_HALF_CHARACTER = re.compile(rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u([dD][89a-fA-F][0-9a-fA-F]{2}))")
_LONGEST_ESCAPE = 12
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_NOT_BEFORE_A_VALUE = bytes(set(range(256)) - set(b"[{,"))
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")


def decode(decoder: msgspec.json.Decoder[T], data: bytearray) -> Steps[T]:
    """Decode JSON that JavaScript may have written, where cutting a string can leave half a character."""
    if not data.isascii():  # msgspec does not check what it keeps as Raw
        utf8 = codecs.getincrementaldecoder("utf-8")()
        for at in range(0, len(data), BYTES_A_STEP):
            utf8.decode(data[at : at + BYTES_A_STEP])
            yield
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        pass
    yield from _replace_half_characters(data)
    return decoder.decode(data)


def _replace_half_characters(data: bytearray) -> Steps[None]:
    at = 0
    yield
    while at < len(data):
        end = at + BYTES_A_STEP
        for escape in _HALF_CHARACTER.finditer(data, at, end + _LONGEST_ESCAPE):
            if escape.start() >= end:
                break
            at = escape.end()
            if escape.lastindex:
                data[escape.start(1) : at] = b"fffd"
        at = max(at, end)
        yield


def most_values(json: bytearray) -> Steps[int]:
    """A quick upper bound on the number of values, which takes punctuation in strings for structure."""
    count = 0
    for at in range(0, len(json), BYTES_A_STEP):
        count += len(json[at : at + BYTES_A_STEP].translate(None, _NOT_BEFORE_A_VALUE))
        yield
    return count


class Scanner:
    """Finds the brackets and commas that are outside strings, in JSON that comes in pieces."""

    def __init__(self) -> None:
        self._in_string = 0
        self._open_escape = b""

    def feed(self, piece: bytes | bytearray | memoryview) -> bytes:
        """Braces are given as square brackets."""
        plain = (self._open_escape + piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._open_escape = b"\\" if plain.endswith(b"\\") else b""
        parts = plain.translate(_ONE_BRACKET, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        found = b"".join(parts[self._in_string :: 2])
        self._in_string = (self._in_string + len(parts) - 1) % 2
        return found


def structure(json: msgspec.Raw | bytearray) -> Iterator[bytes]:
    """In pieces, each a step's work."""
    whole, scanner = memoryview(json), Scanner()
    return (scanner.feed(whole[at : at + BYTES_A_STEP]) for at in range(0, len(whole), BYTES_A_STEP))


def nests_deeper(json: msgspec.Raw, levels: int) -> Steps[bool]:
    if len(json) <= BYTES_A_STEP and (text := bytes(json)).count(b"[") + text.count(b"{") <= levels:
        return False
    brackets = bytearray()
    for piece in structure(json):
        brackets += piece.replace(b",", b"")
        yield
    for _ in range(levels):
        yield
        brackets = brackets.replace(b"[]", b"")  # peels off the innermost level
    return bool(brackets)


def joined(strings: Sequence[msgspec.Raw], separator: bytes = b"") -> msgspec.Raw:
    """One JSON string from several."""
    if len(strings) == 1:
        return strings[0]
    pieces = [piece for string in strings for piece in (separator, memoryview(string)[1:-1])]
    return msgspec.Raw(b"".join([b'"', *pieces[1:], b'"']))  # one copy, since a string may be an image


def is_string(json: msgspec.Raw) -> bool:
    return bool(json) and memoryview(json)[0] == QUOTE


def is_given(json: msgspec.Raw) -> bool:
    """Neither missing nor null."""
    return bool(json) and memoryview(json)[0] != ord("n")


def is_empty(string: msgspec.Raw) -> bool:
    return len(string) <= len('""')


def on_one_line(json: bytes) -> bytes:
    """JSON that is carried as it came may have line breaks, which would end a server-sent event."""
    return json.replace(b"\n", b" ").replace(b"\r", b" ")


def with_messages(fields: object, slices: Iterable[Sequence[object]], name: bytes = b"messages") -> Steps[bytes]:
    """The JSON object `fields`, with the slices added as one array, `name`."""
    body = io.BytesIO()  # which hands over its buffer without a copy
    yield  # the fields may be megabytes of tools
    yield from _write(body, memoryview(encode(fields))[:-1])
    body.write(b',"%s":[' % name)
    for number, messages in enumerate(filter(None, slices)):
        body.write(b"," if number else b"")
        yield from _write(body, memoryview(encode(messages))[1:-1])
    body.write(b"]}")
    return body.getvalue()


def _write(body: io.BytesIO, data: memoryview) -> Steps[None]:
    """In steps, because copying megabytes to fresh memory takes as long as encoding them."""
    for at in range(0, len(data), 8 * BYTES_A_STEP):
        body.write(data[at : at + 8 * BYTES_A_STEP])
        yield
