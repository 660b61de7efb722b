"""From the body of a Responses request to the bridge's own request, and the encoder of its reply."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Raw

from provider_bridge.apis.incoming import LEAVE_OUT, IncomingRequest, JsonSchema, Sampling, cannot_honour
from provider_bridge.apis.openai_responses.encoder import ResponsesEncoder
from provider_bridge.apis.openai_responses.item_reader import RELAYED_ONLY, SEND_IT_ALL, STATELESS, Item, ItemReader
from provider_bridge.apis.openai_responses.tools import Declared, Mode, Toolbox
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.parsing import invalid_at, parse_part
from provider_bridge.protocol.raw_json import is_given
from provider_bridge.protocol.records import ABSENT, Name, Size
from provider_bridge.protocol.requests import RawRequest, Request, ResponseFormat
from provider_bridge.protocol.steps import Steps

# These change the answer, and the bridge's own request has no place for them.
_REFUSED = {
    "previous_response_id": (STATELESS, SEND_IT_ALL),
    "conversation": (STATELESS, SEND_IT_ALL),
    "prompt": ("the bridge stores no prompt", "Send its text as `instructions`."),
    "top_logprobs": (RELAYED_ONLY, LEAVE_OUT),
    "moderation": (RELAYED_ONLY, LEAVE_OUT),
}
_REPEATED = (
    "instructions", "tool_choice", "parallel_tool_calls", "text", "max_output_tokens", "temperature", "top_p",
    "presence_penalty", "frequency_penalty", "metadata",
)  # fmt: skip


class _Format(JsonSchema, kw_only=True):
    type: Literal["text", "json_object", "json_schema"]


class _Text(msgspec.Struct):
    format: _Format | None = None
    verbosity: str | None = None


class _Reasoning(msgspec.Struct):
    effort: Name | None = None
    summary: str | None = None  # all the reasoning that the provider shows is returned
    mode: str | None = None


class _Body(Sampling, kw_only=True):
    input: str | tuple[Raw, ...] = ()  # each is decoded in its turn, since even an empty object makes an item
    instructions: Raw = ABSENT
    tools: list[Declared] | None = None
    tool_choice: Mode | Declared | None = None
    parallel_tool_calls: bool | None = None
    text: _Text | None = None
    reasoning: _Reasoning | None = None
    max_output_tokens: Size | None = None
    include: list[str] | None = None
    store: bool | None = None
    truncation: str | None = None
    metadata: dict[str, Any] | None = None
    background: Any = None  # refused before this, on every route
    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    top_logprobs: Any = None
    moderation: Any = None


_BODY = msgspec.json.Decoder(_Body)
_ITEM = msgspec.json.Decoder(Item)


def read_request(incoming: IncomingRequest, model: Model) -> Steps[tuple[RawRequest, ResponsesEncoder]]:
    yield
    body = incoming.decode(_BODY)
    text, reasoning = body.text or _Text(), body.reasoning or _Reasoning()
    for name, (reason, way_round) in _REFUSED.items():
        if getattr(body, name):
            raise cannot_honour(name, reason, way_round)
    if "message.output_text.logprobs" in (body.include or ()):
        raise cannot_honour("include", f"it asks for logprobs, and {RELAYED_ONLY}", LEAVE_OUT)
    hints = {
        "store": body.store,
        "metadata": body.metadata,
        "truncation": body.truncation == "auto",
        "text.verbosity": text.verbosity,
        "reasoning.mode": reasoning.mode not in (None, "standard"),
    }
    incoming.drop(*(name for name, is_asked in hints.items() if is_asked))
    yield
    toolbox = Toolbox(incoming)
    listed_tools = toolbox.add(body.tools or [], "$.tools")
    messages = yield from ItemReader(incoming, model, toolbox).read(body.instructions, _items(body, incoming))
    tools, tool_choice = toolbox.choose(body.tool_choice)
    request = Request(
        model.provider_id,
        model.model,
        messages,
        tools=tools,
        tool_choice=tool_choice,
        parallel_tool_calls=False if body.parallel_tool_calls is False else None,
        response_format=_response_format(text.format),
        max_tokens=body.max_output_tokens,
        reasoning_effort="off" if reasoning.effort == "none" else reasoning.effort,
        **body.sampling(),
    )
    yield
    # A response repeats the settings of its request.
    settings = {name: raw for name in _REPEATED if is_given(raw := incoming.fields.get(name, ABSENT))} | {
        "tools": listed_tools,
        "reasoning": {"effort": reasoning.effort, "summary": reasoning.summary},
    }
    if not text.format:
        settings.pop("text", None)
    wants_replay_state = "reasoning.encrypted_content" in (body.include or ())
    return request, ResponsesEncoder(model, settings, toolbox.origins, wants_replay_state)


def _items(body: _Body, incoming: IncomingRequest) -> Iterable[Item]:
    if isinstance(body.input, str):
        return [Item(role="user", content=incoming.fields["input"])]
    return (parse_part(_ITEM, item, f"$.input[{number}]") for number, item in enumerate(body.input))


def _response_format(wanted: _Format | None) -> ResponseFormat | None:
    if not wanted or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return ResponseFormat()
    if not is_given(wanted.schema):
        raise invalid_at("$.text.format", "Object missing required field `schema`")
    return ResponseFormat(wanted.schema, wanted.name, wanted.description, wanted.strict)
