"""A request to one of the served APIs, of which only the top level is decoded until it has to be translated."""

from collections.abc import Mapping
from itertools import product
from typing import Any, TypeVar

import msgspec

from provider_bridge.protocol.failures import Refused, malformed
from provider_bridge.protocol.parsing import Fields, parse_fields, parse_part
from provider_bridge.protocol.records import ABSENT, Name
from provider_bridge.protocol.requests import Fraction, Penalty, Temperature
from provider_bridge.protocol.steps import Steps

T = TypeVar("T")
Body = TypeVar("Body", bound=msgspec.Struct)

LEAVE_OUT = "Leave it out, or use a route that speaks that API."
NULL = msgspec.Raw(b"null")
ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
COUNT: msgspec.json.Decoder[int | None] = msgspec.json.Decoder(int | None)
OBJECT: msgspec.json.Decoder[dict[str, Any] | None] = msgspec.json.Decoder(dict[str, Any] | None)
OBJECTS = msgspec.json.Decoder(list[Fields])

_MODEL = msgspec.json.Decoder(str)
_STREAM: msgspec.json.Decoder[bool | None] = msgspec.json.Decoder(bool | None)
# Gateways take lists of fallbacks, and servers written in Go take `model` in any case.
_OTHER_MODELS = {"models", "fallbacks", *map("".join, product(*zip("model", "MODEL", strict=True)))} - {"model"}


class Sampling(msgspec.Struct):
    """The fields that have one name in every API that has them."""

    temperature: Temperature | None = None
    top_p: Fraction | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None

    def sampling(self) -> dict[str, Any]:
        """For the bridge's request. A `top_k` of 0 or -1 and a penalty of 0 turn those off."""
        penalties = {name: getattr(self, name) or None for name in ("presence_penalty", "frequency_penalty")}
        top_k = self.top_k if self.top_k and self.top_k > 0 else None
        return {"temperature": self.temperature, "top_p": self.top_p, "top_k": top_k, "seed": self.seed, **penalties}


class JsonSchema(msgspec.Struct):
    schema: msgspec.Raw = ABSENT
    name: Name | None = None
    description: str | None = None
    strict: bool | None = None


class IncomingRequest:
    def __init__(self, target: str, headers: Mapping[bytes, bytes], body: bytearray, fields: Fields) -> None:
        self.path, _, self.query = target.partition("?")
        self.headers = headers  # names are in lower case
        self.body = body
        self.fields = fields
        self.dropped: dict[str, None] = {}  # the hints that cannot be honoured, in order
        if "model" not in fields:
            raise malformed("`model` is missing. Give one as provider/model.", "model")
        self.model = self.field("model", _MODEL)
        self.is_streamed = bool(self.field("stream", _STREAM))
        for name in _OTHER_MODELS.intersection(fields):
            if fields[name] != NULL:
                raise cannot_honour(name, "a call goes to exactly the model that `model` names", "Leave it out.")

    def field(self, name: str, decoder: msgspec.json.Decoder[T]) -> T:
        """A missing field reads as null."""
        return parse_part(decoder, self.fields.get(name, NULL), f"$.{name}")

    def decode(self, decoder: msgspec.json.Decoder[Body]) -> Body:
        """The whole body. Fields that its struct lacks count as dropped."""
        body = parse_part(decoder, self.body)
        known = ("model", "stream", *body.__struct_encode_fields__)
        self.drop(*(name for name, value in self.fields.items() if name not in known and value != NULL))
        return body

    def drop(self, *names: str) -> None:
        self.dropped.update(dict.fromkeys(names))

    def release(self) -> None:
        self.body, self.fields = bytearray(), {}


def read_request(target: str, headers: Mapping[bytes, bytes], body: bytearray) -> Steps[IncomingRequest]:
    return IncomingRequest(target, headers, body, (yield from parse_fields(body)))


def cannot_honour(field: str, reason: str, way_round: str) -> Refused:
    return malformed(f"`{field}` cannot be honoured: {reason}. {way_round}", field)
