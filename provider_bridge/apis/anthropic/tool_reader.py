"""A request's tools, some of which the model sees only once the conversation has loaded them."""

import msgspec
from msgspec import Raw

from provider_bridge.apis.conversation import function_tool
from provider_bridge.apis.incoming import IncomingRequest, cannot_honour
from provider_bridge.protocol.raw_json import is_given
from provider_bridge.protocol.records import ABSENT, Name
from provider_bridge.protocol.requests import Tool

RELAYED_ONLY = "the model's route does not speak Anthropic's Messages API"

_TOOL_SEARCH = "tool_search_tool"
_SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "advisor", _TOOL_SEARCH)
_HINTS = ("cache_control", "input_examples")


class StatedTool(msgspec.Struct, gc=False):
    """Or, in a system message, a reference to one or a wrapper around its definition."""

    type: str | None = None
    name: Name | None = None
    description: str | None = None
    input_schema: Raw = ABSENT
    strict: bool | None = None
    defer_loading: bool | None = None
    definition: "StatedTool | None" = None
    cache_control: Raw = ABSENT
    input_examples: Raw = ABSENT


class Tools:
    def __init__(self, incoming: IncomingRequest, stated: list[StatedTool]) -> None:
        self._incoming = incoming
        self._tools: list[Tool] = []
        self._deferred: set[str | None] = set()
        self._removed: set[str | None] = set()
        for number, tool in enumerate(stated):
            self._define(tool, f"tools[{number}]")
        if any(str(tool.type).startswith(_TOOL_SEARCH) for tool in stated):  # with no search, nothing would load them
            self._deferred.clear()

    def load(self, name: str | None) -> None:
        self._deferred.discard(name)

    def add(self, tool: StatedTool, field: str) -> None:
        name = (tool.definition or tool).name
        if tool.definition:
            self._tools = [other for other in self._tools if other.name != name]
            self._define(tool.definition, field)
        self.load(name)
        self._removed.discard(name)

    def remove(self, tool: StatedTool) -> None:
        self._removed.add(tool.name)

    def available(self) -> list[Tool] | None:
        hidden = self._deferred | self._removed
        return [tool for tool in self._tools if tool.name not in hidden] or None

    def _define(self, tool: StatedTool, field: str) -> None:
        if tool.type and tool.type.startswith(_SERVER_TOOLS):
            self._incoming.drop(f"tools.{tool.name or tool.type}")
            return
        if tool.type not in (None, "custom") or not tool.name:
            raise cannot_honour(field, RELAYED_ONLY, "Define the tool with a `name` and an `input_schema`.")
        self._tools.append(function_tool(tool.name, tool.description, tool.input_schema, tool.strict))
        if tool.defer_loading:
            self._deferred.add(tool.name)
        for name in _HINTS:
            if is_given(getattr(tool, name)):
                self._incoming.drop(name)
