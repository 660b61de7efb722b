"""From the body of a request for a message to the bridge's own request."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Raw

from provider_bridge.apis.anthropic.message_reader import MessageReader, StatedMessage
from provider_bridge.apis.anthropic.thinking import effort_for_budget
from provider_bridge.apis.anthropic.tool_reader import RELAYED_ONLY, StatedTool, Tools
from provider_bridge.apis.incoming import LEAVE_OUT, IncomingRequest, Sampling, cannot_honour
from provider_bridge.protocol import limits
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.parsing import invalid_at
from provider_bridge.protocol.records import ABSENT, Name, Size
from provider_bridge.protocol.requests import (
    NamedTool,
    RawRequest,
    Request,
    ResponseFormat,
    Stops,
)
from provider_bridge.protocol.steps import Steps

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


class _ToolChoice(msgspec.Struct):
    type: Literal["auto", "any", "none", "tool"]
    name: Name | None = None
    disable_parallel_tool_use: bool | None = None


class _Thinking(msgspec.Struct):
    type: Literal["adaptive", "enabled", "disabled", "between_tools"]
    budget_tokens: int | None = None
    display: str | None = None


class _Format(msgspec.Struct):
    type: Literal["json_schema"]
    schema: Raw


class _OutputConfig(msgspec.Struct):
    effort: Name | None = None
    format: _Format | None = None
    task_budget: Any = None


class _Body(Sampling, kw_only=True):
    messages: list[StatedMessage]
    max_tokens: Size
    system: Raw = ABSENT
    tools: Annotated[list[StatedTool], msgspec.Meta(max_length=limits.TOOLS)] | None = None
    tool_choice: _ToolChoice | None = None
    thinking: _Thinking | None = None
    output_config: _OutputConfig | None = None
    output_format: _Format | None = None  # the name that `output_config.format` had in its beta
    stop_sequences: Stops | None = None
    # These need state or work on Anthropic's own servers.
    container: Any = None
    mcp_servers: Any = None
    compaction: Any = None
    thread: Any = None


_UNTRANSLATED = _Body.__struct_fields__[_Body.__struct_fields__.index("container") :]
_BODY = msgspec.json.Decoder(_Body)


def read_request(incoming: IncomingRequest, model: Model) -> Steps[RawRequest]:
    yield
    body = incoming.decode(_BODY)
    for name in _UNTRANSLATED:
        if getattr(body, name):
            raise cannot_honour(name, RELAYED_ONLY, LEAVE_OUT)
    config, choice = body.output_config or _OutputConfig(), body.tool_choice
    if config.task_budget:
        incoming.drop("output_config.task_budget")
    if body.thinking and body.thinking.display not in (None, "summarized"):
        incoming.drop("thinking.display")  # some providers need the text of their reasoning back
    tools = Tools(incoming, body.tools or [])
    reader = MessageReader(incoming, model, tools)
    messages = yield from reader.read(body.system, body.messages)
    wanted = config.format or body.output_format
    return Request(
        model.provider_id,
        model.model,
        messages,
        tool_choice=_tool_choice(choice, tools) if choice else None,
        tools=tools.available(),
        parallel_tool_calls=False if choice and choice.disable_parallel_tool_use else None,
        response_format=ResponseFormat(wanted.schema) if wanted else None,
        max_tokens=body.max_tokens,
        reasoning_effort=_effort(body.thinking, reader.effort or config.effort, model),
        stop=body.stop_sequences,
        **body.sampling(),
    )


def _tool_choice(choice: _ToolChoice, tools: Tools) -> Any:
    if choice.type != "tool":
        return _CHOICES[choice.type]
    if not choice.name:
        raise invalid_at("$.tool_choice", "Object missing required field `name`")
    tools.load(choice.name)
    return NamedTool(choice.name)


def _effort(thinking: _Thinking | None, effort: str | None, model: Model) -> str | None:
    if thinking and thinking.type in ("disabled", "between_tools"):
        return "off" if model.reasoning else None
    if effort or not thinking:
        return effort
    if thinking.budget_tokens:
        return effort_for_budget(thinking.budget_tokens)
    default = model.reasoning and model.reasoning.default_effort
    return default if default and default != "off" else "high"
