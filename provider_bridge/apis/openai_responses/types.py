"""What endpoints that speak Responses send, typed loosely enough for all of them."""

from typing import Any

import msgspec

from provider_bridge.apis.lenient import lenient_decoder


class Part(msgspec.Struct, gc=False, omit_defaults=True):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None


class OutputItem(msgspec.Struct, gc=False):
    type: str | None = None
    id: str | None = None
    status: str | None = None
    phase: str | None = None
    content: list[Part] | str | None = None
    summary: list[Part] | None = None
    encrypted_content: str | None = None
    signature: str | None = None  # OpenRouter's, for Anthropic's models
    format: Any = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None


class Response(msgspec.Struct, gc=False):
    status: str | None = None
    output: list[OutputItem] | None = None
    usage: Any = None
    error: Any = None
    incomplete_details: Any = None


class Event(Response, gc=False):
    """Or a whole response, from a server that does not stream."""

    type: str | None = None
    delta: Any = None
    item_id: str | None = None
    output_index: int | None = None
    summary_index: int | None = None
    item: OutputItem | None = None
    response: Response | None = None
    text: Any = None
    arguments: Any = None
    message: Any = None
    code: Any = None


decode_quickly = msgspec.json.Decoder(Event).decode
decode_leniently = lenient_decoder(Event)
