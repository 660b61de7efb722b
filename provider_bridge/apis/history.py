"""Fitting a conversation to a provider that is stricter than the one that it began with."""

import base64
import hashlib
import re

import msgspec

from provider_bridge.protocol import raw_json

_SYSTEM_START, _SYSTEM_END = msgspec.Raw(rb'"<system>\n"'), msgspec.Raw(rb'"\n</system>"')
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


def fitting_call_id(call_id: str, accepted: str) -> str:
    """The id if it matches the pattern `accepted`, or else nine letters and digits, which every provider takes.

    They depend on the id alone, so a call and its result still match, and the provider's prompt cache still hits.
    """
    if re.fullmatch(accepted, call_id):
        return call_id
    return base64.b32encode(hashlib.sha256(call_id.encode()).digest())[:9].decode()


def marked_as_system(text: msgspec.Raw) -> msgspec.Raw:
    """A system message's text, to be sent as a user's where only the first message may be a system message."""
    return raw_json.joined([_SYSTEM_START, text, _SYSTEM_END])


def arguments_object(arguments: str | msgspec.Raw) -> object:
    """A tool call's arguments, for an API that takes only an object. What else a model wrote is kept in a field."""
    text: str = arguments if isinstance(arguments, str) else msgspec.json.decode(arguments)
    try:
        _OBJECT.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return {"invalid_arguments": text} if text.strip() else {}
    return msgspec.Raw(raw_json.on_one_line(text.strip().encode()))
