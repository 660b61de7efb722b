"""Decoding a caller's JSON. A refusal names the field and never quotes its value."""

import re
from itertools import count
from typing import TypeVar

import msgspec
from msgspec.structs import asdict

from provider_bridge.protocol import limits, raw_json
from provider_bridge.protocol.failures import Refused, malformed
from provider_bridge.protocol.records import ABSENT
from provider_bridge.protocol.steps import BYTES_A_STEP, Steps

T = TypeVar("T")
Fields = dict[str, msgspec.Raw]


class _FieldName(str):
    """msgspec calls a hook for each value of a type that it does not know."""


class _Holder(msgspec.Struct):
    """Where a message or a tool's result has its blocks, in any API."""

    content: msgspec.Raw = ABSENT
    output: msgspec.Raw = ABSENT


_MANY_VALUES = 300_000  # more take a noticeable time to decode
_LEVELS_OF_BLOCKS = 2  # a message's, and those of a tool result in it
_FIELDS = msgspec.json.Decoder(Fields)
_HOLDER = msgspec.json.Decoder(_Holder)
_ITEMS: msgspec.json.Decoder[list[msgspec.Raw]] = msgspec.json.Decoder(list[msgspec.Raw])


def parse(decoder: msgspec.json.Decoder[T], body: bytearray) -> Steps[T]:
    # Each test is cheaper than the next, and a value takes at least two bytes.
    values = (yield from raw_json.most_values(body)) if len(body) > 2 * limits.JSON_VALUES else 0
    if values > limits.JSON_VALUES:
        yield from _check_structure(body)
    try:
        if values > _MANY_VALUES:
            yield from _check_lengths(body)
        return (yield from raw_json.decode(decoder, body))
    except (UnicodeDecodeError, msgspec.DecodeError, RecursionError) as error:
        raise _refusal_of(error, "$") from None


def parse_fields(body: bytearray) -> Steps[Fields]:
    """Only the top level."""
    if len(body) <= BYTES_A_STEP:
        fields = yield from parse(_FIELDS, body)
    else:
        fields = {str(name): value for name, value in (yield from parse(_fields_decoder(), body)).items()}
    if len(fields) > limits.FIELDS:
        raise _too_many_fields()
    return fields


def parse_part(decoder: msgspec.json.Decoder[T], json: msgspec.Raw | bytearray, where: str = "$") -> T:
    """Decode more of a body that `parse` has passed. `where` is the part's path."""
    try:
        return decoder.decode(json)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _refusal_of(error, where) from None


def _refusal_of(error: Exception, where: str) -> Refused:
    if isinstance(error, msgspec.ValidationError):
        problem, _, path = _without_values(str(error)).partition(" - at `$")
        return invalid_at(where + path.removesuffix("`"), problem)
    if isinstance(error, RecursionError):
        return too_deep(where)
    if isinstance(error, UnicodeDecodeError):
        return malformed("The request is not valid UTF-8.")
    return malformed(f"The request is not valid JSON: {error}.")


def invalid_at(where: str, problem: str) -> Refused:
    return malformed(problem) if where == "$" else malformed(f"{problem} - at `{where}`", where.removeprefix("$."))


def _check_structure(body: bytearray) -> Steps[None]:
    """Refuse, before decoding it, a body that would take many times its size to decode."""
    values = 0
    for piece in raw_json.structure(body):
        if b"[" * (limits.NESTING + 1) in piece:
            raise too_deep("$")
        if (values := values + piece.count(b",") + piece.count(b"[")) > limits.JSON_VALUES:
            message = f"The request is over the limit of {limits.JSON_VALUES:,} JSON values."
            raise Refused(413, "REQUEST_TOO_LARGE", message)
        yield


def _check_lengths(body: bytearray) -> Steps[None]:
    """Counting the items of the body's arrays is several times quicker than decoding them, which is one step."""
    for name, value in (yield from raw_json.decode(_fields_decoder(), body)).items():
        yield from _check_length(value, name, limits.TOOLS if name == "tools" else limits.MESSAGES, _LEVELS_OF_BLOCKS)
    yield


def _check_length(value: msgspec.Raw, field: str, limit: int, levels: int) -> Steps[None]:
    if len(value) <= limit or memoryview(value)[0] != ord("["):
        return
    yield
    if len(items := _ITEMS.decode(value)) > limit:
        raise too_many(field, limit)
    for number, item in enumerate(items if levels else ()):
        if len(item) > BYTES_A_STEP and memoryview(item)[0] == ord("{"):
            yield
            for name, blocks in asdict(_HOLDER.decode(item)).items():
                yield from _check_length(blocks, f"{field}[{number}].{name}", limits.BLOCKS_IN_A_MESSAGE, levels - 1)


def _fields_decoder() -> msgspec.json.Decoder[Fields]:
    """It stops at the first field too many. A dict of them all could take seconds to build."""
    numbers = count(1)

    def counted(_type: type, name: str) -> _FieldName:
        if next(numbers) > 2 * limits.FIELDS:  # a body with half a character is decoded twice
            raise _too_many_fields()
        return _FieldName(name)

    return msgspec.json.Decoder(dict[_FieldName, msgspec.Raw], dec_hook=counted)


def _too_many_fields() -> Refused:
    return Refused(413, "REQUEST_TOO_LARGE", f"The request is over the limit of {limits.FIELDS:,} top-level fields.")


def too_many(field: str, limit: int) -> Refused:
    return Refused(413, "REQUEST_TOO_LARGE", f"`$.{field[:100]}` is over the limit of {limit:,} items.")


def too_deep(where: str) -> Refused:
    return malformed(f"Nesting is over the limit of {limits.NESTING} levels - at `{where}`")


def _without_values(message: str) -> str:
    problem, at, where = message.rpartition(" - at `$")
    if not at or not re.fullmatch(r"[\w.\[\]]*`", where):
        problem, at, where = message, "", ""
    if problem in ("Object contains unknown field `attachment`", "Invalid value 'file'"):
        problem = "Attachments and files are not supported"
    elif problem.startswith("Invalid"):
        problem = "Unknown value"
    elif "regex" in problem and problem.startswith("Expected"):
        problem = "Expected a `str` that is not blank"
    return f"{problem[:100]}{at}{where}"
