"""Decoding a caller's JSON. A refusal names the field and never quotes its value."""

import re
from typing import TypeVar

import msgspec

from provider_bridge.protocol import limits, raw_json
from provider_bridge.protocol.failures import Refused, malformed
from provider_bridge.protocol.steps import Steps

T = TypeVar("T")

_MANY_VALUES = 300_000  # more take a noticeable time to decode
_FIELDS: msgspec.json.Decoder[dict[str, msgspec.Raw]] = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS: msgspec.json.Decoder[list[msgspec.Raw]] = msgspec.json.Decoder(list[msgspec.Raw])


def parse(decoder: msgspec.json.Decoder[T], body: bytearray) -> Steps[T]:
    # Each test is cheaper than the next, and a value takes at least two bytes.
    values = (yield from raw_json.most_values(body)) if len(body) > 2 * limits.JSON_VALUES else 0
    if values > limits.JSON_VALUES:
        _check_structure((yield from raw_json.structure(body)))
    try:
        if values > _MANY_VALUES:
            yield from _check_lengths(body)
        return (yield from raw_json.decode(decoder, body))
    except (UnicodeDecodeError, msgspec.DecodeError, RecursionError) as error:
        raise refusal_of(error, "$") from None


def parse_part(decoder: msgspec.json.Decoder[T], json: msgspec.Raw | bytearray, where: str = "$") -> T:
    """Decode more of a body that `parse` has passed. `where` is the part's path."""
    try:
        return decoder.decode(json)
    except (msgspec.DecodeError, RecursionError) as error:
        raise refusal_of(error, where) from None


def refusal_of(error: Exception, where: str) -> Refused:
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


def _check_structure(structure: bytes) -> None:
    """Refuse, before decoding it, a body that would take many times its size to decode."""
    if b"[" * (limits.NESTING + 1) in structure:
        raise too_deep("$")
    if structure.count(b",") + structure.count(b"[") > limits.JSON_VALUES:
        raise Refused(413, "REQUEST_TOO_LARGE", f"The request is over the limit of {limits.JSON_VALUES:,} JSON values.")


def _check_lengths(body: bytearray) -> Steps[None]:
    """Counting the items of the body's arrays is several times quicker than decoding them, which is one step."""
    for name, value in (yield from raw_json.decode(_FIELDS, body)).items():
        yield
        limit = limits.TOOLS if name == "tools" else limits.MESSAGES
        if len(value) > limit and memoryview(value)[0] == ord("[") and len(_ITEMS.decode(value)) > limit:
            raise too_many(name, limit)
    yield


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
