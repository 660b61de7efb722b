"""Every rule for refusing a request. A refusal names the field and never quotes its value."""

import re
from typing import TypeVar

import msgspec

from provider_bridge.protocol import limits
from provider_bridge.protocol.blocks import Block, Text, ToolCall, ToolResult
from provider_bridge.protocol.failures import Refused, malformed
from provider_bridge.protocol.records import decode
from provider_bridge.protocol.requests import FromModel, FromPlugin, FromTool, Message, Request

T = TypeVar("T")

_REQUEST = msgspec.json.Decoder(Request)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")

# How many arrays and objects of the request lie around each part that can nest.
_AROUND_PARAMETERS = 3
_AROUND_REPLAY_STATE = 4
_AROUND_BLOCK = 4


def parse(decoder: msgspec.json.Decoder[T], body: bytes | bytearray) -> T:
    try:
        return decode(decoder, body)
    except msgspec.ValidationError as error:
        raise malformed(_without_values(str(error))) from None
    except msgspec.DecodeError as error:
        raise malformed(f"The request is not valid JSON: {error}.") from None
    except UnicodeDecodeError:
        raise malformed("The request is not valid UTF-8.") from None
    except RecursionError:
        raise _too_deep("$") from None


def parse_request(body: bytes | bytearray) -> Request:
    """Check all but the messages, which the caller passes to `check_messages` at its own pace."""
    request = parse(_REQUEST, body)
    if len(request.messages) > limits.MESSAGES:
        raise Refused(413, "REQUEST_TOO_LARGE", f"`$.messages` is over the limit of {limits.MESSAGES:,} messages.")
    names = set()
    for number, tool in enumerate(request.tools or ()):
        if tool.name in names:
            raise malformed(f"Tool names must be distinct - at `$.tools[{number}].name`")
        names.add(tool.name)
        _check_carried(bytes(tool.parameters), _AROUND_PARAMETERS, f"$.tools[{number}].parameters")
    return request


def check_messages(messages: list[Message], first_number: int) -> None:
    for number, message in enumerate(messages, first_number):
        source = message.source
        if type(source) is FromTool:
            _check_tool_message(message, source, number)
            continue
        if message.role == "system" and type(source) is not FromPlugin:
            raise malformed(f"A system message must have a plugin source - at `$.messages[{number}].source`")
        if type(source) is FromModel and source.replay_state:
            where = f"$.messages[{number}].source.replayState"
            _check_carried(bytes(source.replay_state), _AROUND_REPLAY_STATE, where, must_be_object=False)
        for block in message.content:
            if type(block) is Text:
                continue
            if type(block) is ToolResult:
                raise malformed(f"A tool result must have a tool source - at `$.messages[{number}].source`")
            if type(block) is ToolCall and message.role != "assistant":
                raise malformed(f"Only an assistant message may call a tool - at `$.messages[{number}].content`")


def _check_tool_message(message: Message, source: FromTool, number: int) -> None:
    if message.role != "user":
        raise malformed(f"A tool message must have the role `user` - at `$.messages[{number}].role`")
    if len(message.content) != 1 or type(result := message.content[0]) is not ToolResult:
        raise malformed(f"A tool message must hold exactly one tool result - at `$.messages[{number}].content`")
    if result.tool_call_id != source.call_id:
        raise malformed(f"Expected the source's `callId` - at `$.messages[{number}].content[0].toolCallId`")
    if not _blocks_fit(result.content, _AROUND_BLOCK + 2):
        raise _too_deep(f"$.messages[{number}].content")


def _blocks_fit(blocks: list[Block], around: int) -> bool:
    for block in blocks:
        if around >= limits.NESTING or (type(block) is ToolResult and not _blocks_fit(block.content, around + 2)):
            return False
    return True


def _check_carried(json: bytes, around: int, where: str, must_be_object: bool = True) -> None:
    """Check JSON that is passed on without being decoded."""
    if must_be_object and not json.startswith(b"{"):
        raise malformed(f"Expected `object` - at `{where}`")
    try:
        json.decode()
    except UnicodeDecodeError:
        raise malformed(f"The request is not valid UTF-8 - at `{where}`") from None
    if nests_deeper(json, limits.NESTING - around):
        raise _too_deep(where)


def nests_deeper(json: bytes, levels: int) -> bool:
    """Measure valid JSON without building its values, which could take many times its size."""
    if json.count(b"{") + json.count(b"[") <= levels:
        return False
    structure = json.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_BRACKET, _NOT_STRUCTURE)
    brackets = re.sub(rb'"[^"]*"', b"", structure.replace(b'""', b""))
    for _ in range(levels):
        brackets = brackets.replace(b"[]", b"")  # peels off the innermost level
    return bool(brackets)


def _too_deep(where: str) -> Refused:
    return malformed(f"Nesting is over the limit of {limits.NESTING} levels - at `{where}`")


def _without_values(complaint: str) -> str:
    problem, at, where = complaint.rpartition(" - at `$")
    if not complaint.endswith("`") or not at or not re.fullmatch(r"[\w.\[\]]*`", where):
        problem, at, where = complaint, "", ""
    if problem in ("Invalid value 'image'", "Invalid value 'file'"):
        problem = "Images and files are not supported"
    elif problem.startswith("Invalid"):
        problem = "Unknown value"
    elif "regex" in problem and problem.startswith("Expected"):
        problem = "Expected a `str` that is not blank"
    return f"{problem[:100]}{at}{where}"
