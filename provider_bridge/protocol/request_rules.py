"""What a request must hold beyond its types, whichever API it came by. A refusal quotes no value."""

from msgspec import Raw

from provider_bridge.protocol import limits, raw_json
from provider_bridge.protocol.blocks import Block, Image, Reasoning, Text, ToolCall, ToolResult
from provider_bridge.protocol.failures import Refused, malformed
from provider_bridge.protocol.parsing import too_deep, too_many
from provider_bridge.protocol.requests import FromModel, FromPlugin, FromTool, NamedTool, RawMessage, RawRequest
from provider_bridge.protocol.steps import BLOCKS_A_STEP, Steps

# How many arrays and objects of the request lie around each part that can nest.
_AROUND_PARAMETERS = 3
_AROUND_REPLAY_STATE = 4
_AROUND_BLOCK = 4

_LONG_FIELDS: dict[type, str] = {Text: "text", Reasoning: "text", Image: "data", ToolCall: "arguments"}


def validate(request: RawRequest) -> Steps[None]:
    if len(request.messages) > limits.MESSAGES:
        raise too_many("messages", limits.MESSAGES)
    names, weight = set(), 0
    for number, tool in enumerate(request.tools or ()):
        if tool.name in names:
            raise malformed(f"Tool names must be distinct - at `$.tools[{number}].name`")
        names.add(tool.name)
        yield from _check_schema(tool.parameters, f"$.tools[{number}].parameters")
        yield
    choice = request.tool_choice
    if (choice == "required" and not names) or (type(choice) is NamedTool and choice.name not in names):
        raise malformed("The tool choice asks for a tool that is not among `tools`.")
    if request.response_format and request.response_format.schema:
        yield from _check_schema(request.response_format.schema, "$.responseFormat.schema")
    for number, message in enumerate(request.messages):
        weight += 1 + _check_blocks(message.content, _AROUND_BLOCK, number, limits.BLOCKS_IN_A_MESSAGE)
        if weight >= BLOCKS_A_STEP:
            weight = 0
            yield
        _check_message(message, number)
        state = message.source.replay_state if type(message.source) is FromModel else None
        if state and (yield from raw_json.nests_deeper(state, limits.NESTING - _AROUND_REPLAY_STATE)):
            raise too_deep(f"$.messages[{number}].source.replayState")


def _check_schema(schema: Raw, where: str) -> Steps[None]:
    if memoryview(schema)[0] != ord("{"):
        raise malformed(f"Expected `object` - at `{where}`")
    if (yield from raw_json.nests_deeper(schema, limits.NESTING - _AROUND_PARAMETERS)):
        raise too_deep(where)


def _check_message(message: RawMessage, number: int) -> None:
    source = message.source
    if type(source) is FromTool:
        _check_tool_message(message, source, number)
        return
    if message.role == "system" and type(source) is not FromPlugin:
        raise malformed(f"A system message must have a plugin source - at `$.messages[{number}].source`")
    for block in message.content:
        if type(block) is ToolResult:
            raise malformed(f"A tool result must have a tool source - at `$.messages[{number}].source`")
        if type(block) is Image and message.role != "user":
            raise malformed(f"Only a user message may hold an image - at `$.messages[{number}].content`")
        if type(block) is ToolCall and message.role != "assistant":
            raise malformed(f"Only an assistant message may call a tool - at `$.messages[{number}].content`")


def _check_tool_message(message: RawMessage, source: FromTool, number: int) -> None:
    if message.role != "user":
        raise malformed(f"A tool message must have the role `user` - at `$.messages[{number}].role`")
    if len(message.content) != 1 or type(result := message.content[0]) is not ToolResult:
        raise malformed(f"A tool message must hold exactly one tool result - at `$.messages[{number}].content`")
    if result.tool_call_id != source.call_id:
        raise malformed(f"Expected the source's `callId` - at `$.messages[{number}].content[0].toolCallId`")


def _check_blocks(blocks: list[Block[Raw]], around: int, number: int, allowed: int) -> int:
    """Returns how many there are, at any depth."""
    if (count := len(blocks)) > allowed:
        message = f"`$.messages[{number}].content` is over the limit of {limits.BLOCKS_IN_A_MESSAGE:,} blocks."
        raise Refused(413, "REQUEST_TOO_LARGE", message)
    for block in blocks:
        if around >= limits.NESTING:
            raise too_deep(f"$.messages[{number}].content")
        if isinstance(block, ToolResult):
            count += _check_blocks(block.content, around + 2, number, allowed - count)
        elif not raw_json.is_string(getattr(block, field := _LONG_FIELDS[type(block)])):
            raise malformed(f"Expected `str` for a block's `{field}` - at `$.messages[{number}].content`")
    return count
