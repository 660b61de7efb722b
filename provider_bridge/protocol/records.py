"""The JSON conventions of every record on the wire."""

from typing import Annotated

import msgspec

from provider_bridge.protocol import limits

Name = Annotated[str, msgspec.Meta(pattern=r"\S")]
Size = Annotated[int, msgspec.Meta(ge=1, le=limits.LARGEST_INTEGER)]

# Stands for a missing value in a field of JSON that is carried without being read.
ABSENT = msgspec.Raw()

encode = msgspec.json.Encoder().encode
encode_lines = msgspec.json.Encoder().encode_lines


class Record(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Keys are camelCase, and an absent value is left out, never null."""


def whole_characters(text: str) -> str:
    """Rejoin surrogate pairs, and turn a stray half into U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def printable(text: str) -> str:
    """Other people's text, made safe for a terminal or a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
