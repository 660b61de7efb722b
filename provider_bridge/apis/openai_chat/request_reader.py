"""From the body of a chat completion to the bridge's own request."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Raw

from provider_bridge.apis import replay
from provider_bridge.apis.conversation import Blocks, Conversation, function_tool, image_from_url
from provider_bridge.apis.incoming import LEAVE_OUT, IncomingRequest, JsonSchema, Sampling, cannot_honour
from provider_bridge.protocol import limits
from provider_bridge.protocol.blocks import Reasoning, Text, ToolCall
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.parsing import invalid_at, parse_part
from provider_bridge.protocol.raw_json import is_empty, is_given, is_string
from provider_bridge.protocol.records import ABSENT, Name, Size, encode
from provider_bridge.protocol.requests import (
    Filled,
    NamedTool,
    RawMessage,
    RawRequest,
    Request,
    ResponseFormat,
    Stops,
    Tool,
)
from provider_bridge.protocol.steps import BLOCKS_A_STEP, Steps

_RELAYED_ONLY = "the model's route does not speak Chat Completions"


class _ImageUrl(msgspec.Struct, gc=False):
    url: Raw
    detail: str | None = None


class _Part(msgspec.Struct, gc=False):
    type: str
    text: Raw = ABSENT
    refusal: Raw = ABSENT
    image_url: _ImageUrl | str | None = None
    cache_control: Raw = ABSENT


class _Called(msgspec.Struct, gc=False):
    name: Name
    arguments: Raw = ABSENT


class _Call(msgspec.Struct, gc=False):
    id: Name
    function: _Called


class _Detail(msgspec.Struct, gc=False):
    data: str | None = None


class _Message(msgspec.Struct, gc=False):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Raw = ABSENT
    name: str | None = None
    refusal: Raw = ABSENT
    reasoning_content: Raw = ABSENT
    reasoning: Raw = ABSENT
    reasoning_details: list[_Detail] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: Name | None = None
    function_call: None = None
    audio: Any = None
    cache_control: Raw = ABSENT


class _Function(msgspec.Struct, gc=False):
    name: Name
    description: str | None = None
    parameters: Raw = ABSENT
    strict: bool | None = None


class _Tool(msgspec.Struct, gc=False):
    """Or a tool choice."""

    type: str = "function"
    function: _Function | None = None
    cache_control: Raw = ABSENT


class _Format(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None
    schema: Raw = ABSENT  # beside `json_object`, for llama.cpp and Fireworks


class _Body(Sampling, kw_only=True):
    messages: list[_Message]
    tools: Annotated[list[_Tool], msgspec.Meta(max_length=limits.TOOLS)] | None = None
    tool_choice: Literal["auto", "none", "required"] | _Tool | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    max_tokens: Size | None = None
    max_completion_tokens: Size | None = None
    reasoning_effort: Name | None = None
    stop: Filled | Stops | None = None
    stream_options: Any = None
    # These change the answer, and the bridge's own request has no place for them.
    n: int | None = None
    logprobs: Any = None
    logit_bias: Any = None
    audio: Any = None
    functions: Any = None
    grammar: Any = None
    json_schema: Any = None
    guided_json: Any = None
    structured_outputs: Any = None


_UNTRANSLATED = _Body.__struct_fields__[_Body.__struct_fields__.index("logprobs") :]
_BODY = msgspec.json.Decoder(_Body)
_PARTS = msgspec.json.Decoder(Annotated[list[_Part], msgspec.Meta(max_length=limits.BLOCKS_IN_A_MESSAGE)])


def read_request(incoming: IncomingRequest, model: Model) -> Steps[RawRequest]:
    yield
    body = incoming.decode(_BODY)
    if body.n not in (None, 1):
        raise cannot_honour("n", _RELAYED_ONLY, "Make a call for each answer.")
    for name in _UNTRANSLATED:
        if getattr(body, name):
            way_round = "Use `tools`." if name == "functions" else LEAVE_OUT
            raise cannot_honour(name, _RELAYED_ONLY, way_round)
    return Request(
        model.provider_id,
        model.model,
        (yield from _messages(body.messages, incoming, model)),
        tools=[_tool(tool, incoming, f"tools[{number}]") for number, tool in enumerate(body.tools or ())] or None,
        tool_choice=_tool_choice(body.tool_choice, incoming),
        parallel_tool_calls=body.parallel_tool_calls,
        response_format=_response_format(body.response_format),
        max_tokens=body.max_completion_tokens or body.max_tokens,
        reasoning_effort="off" if body.reasoning_effort == "none" else body.reasoning_effort,
        stop=[body.stop] if isinstance(body.stop, str) else body.stop,
        **body.sampling(),
    )


def _messages(messages: list[_Message], incoming: IncomingRequest, model: Model) -> Steps[list[RawMessage]]:
    conversation, weight = Conversation(model), 0
    for number, message in enumerate(messages):
        content = message.content
        if not content and message.role != "assistant":
            raise invalid_at(f"$.messages[{number}]", "Object missing required field `content`")
        blocks: Blocks = [Text(content)] if is_string(content) else _parts(content, incoming, number)
        if message.role == "assistant":
            if message.audio:
                raise cannot_honour(f"messages[{number}].audio", _RELAYED_ONLY, "Send its transcript as `content`.")
            tokens = (replay.unpack(detail.data, model) for detail in message.reasoning_details or ())
            conversation.assistant(_assistant(message, blocks), next(filter(None, tokens), None))
        elif message.role == "tool":
            if not message.tool_call_id:
                raise invalid_at(f"$.messages[{number}]", "A tool message needs `tool_call_id`")
            conversation.tool_result(message.tool_call_id, blocks)
        else:
            (conversation.user if message.role == "user" else conversation.system)(blocks)
        if message.name and message.role != "tool":
            incoming.drop("messages.name")
        if message.cache_control and is_given(message.cache_control):
            incoming.drop("cache_control")
        if (weight := weight + 1 + len(blocks)) >= BLOCKS_A_STEP:
            weight = 0
            yield
    return conversation.messages("$.messages")


def _parts(content: Raw, incoming: IncomingRequest, number: int) -> Blocks:
    where = f"$.messages[{number}].content"
    blocks: Blocks = []
    for part in parse_part(_PARTS, content, where) if is_given(content) else ():
        if part.type in ("text", "refusal"):
            blocks.append(Text(part.text or part.refusal))
        elif part.type == "image_url" and (image := part.image_url):
            url, detail = (Raw(encode(image)), None) if isinstance(image, str) else (image.url, image.detail)
            blocks.append(image_from_url(url, detail, f"{where}[{len(blocks)}].image_url"))
        else:
            problem = "Only text and images can be translated for this model. Send this part as text"
            raise invalid_at(f"{where}[{len(blocks)}].type", problem)
        if is_given(part.cache_control):
            incoming.drop("cache_control")
    return blocks


def _assistant(message: _Message, content: Blocks) -> Blocks:
    blocks: Blocks = [block for block in content if type(block) is not Text or not is_empty(block.text)]
    thought = message.reasoning_content if is_string(message.reasoning_content) else message.reasoning
    if is_string(thought) and not is_empty(thought):
        blocks.insert(0, Reasoning(thought))
    if is_string(message.refusal) and not is_empty(message.refusal):
        blocks.append(Text(message.refusal))
    for call in message.tool_calls or ():
        arguments = call.function.arguments
        if not is_string(arguments):  # some clients send the object itself
            arguments = Raw(encode(bytes(arguments).decode() if is_given(arguments) else "{}"))
        blocks.append(ToolCall(call.id, call.function.name, arguments))
    return blocks


def _tool(tool: _Tool, incoming: IncomingRequest, field: str) -> Tool:
    if not (function := tool.function):
        raise cannot_honour(field, _RELAYED_ONLY, "Use a tool of the type `function`.")
    if is_given(tool.cache_control):
        incoming.drop("cache_control")
    return function_tool(function.name, function.description, function.parameters, function.strict)


def _tool_choice(choice: Literal["auto", "none", "required"] | _Tool | None, incoming: IncomingRequest) -> Any:
    return NamedTool(_tool(choice, incoming, "tool_choice").name) if isinstance(choice, _Tool) else choice


def _response_format(wanted: _Format | None) -> ResponseFormat | None:
    if not wanted or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return ResponseFormat(wanted.schema if is_given(wanted.schema) else ABSENT)
    if not wanted.json_schema:
        raise invalid_at("$.response_format", "Object missing required field `json_schema`")
    return ResponseFormat(*msgspec.structs.astuple(wanted.json_schema))
