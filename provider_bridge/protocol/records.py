"""The JSON conventions of every record on the wire."""

import re
from typing import Annotated, TypeVar

import msgspec

T = TypeVar("T")

Name = Annotated[str, msgspec.Meta(pattern=r"\S")]
Size = Annotated[int, msgspec.Meta(ge=1, le=2**53 - 1)]  # JavaScript reads no larger integer exactly

# Stands for a missing value in a field of JSON that is carried without being read.
ABSENT = msgspec.Raw()

encode = msgspec.json.Encoder().encode
encode_lines = msgspec.json.Encoder().encode_lines


class Record(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Keys are camelCase, and an absent value is left out, never null."""


# Escaped backslashes and whole pairs are matched too, so that the scan never starts inside one.
_SURROGATE_ESCAPE = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)


def decode(decoder: msgspec.json.Decoder[T], data: bytes | bytearray) -> T:
    """Decode JSON that JavaScript may have written, where cutting a string can leave half a character."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return decoder.decode(_SURROGATE_ESCAPE.sub(lambda match: match[1] or rb"\ufffd", data))


def whole_characters(text: str) -> str:
    """Rejoin surrogate pairs, and turn a stray half into U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def printable(text: str) -> str:
    """Other people's text, made safe for a terminal or a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
