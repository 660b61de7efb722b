"""The parts of a message, in requests and replies alike."""

from provider_bridge.protocol.records import Name, Record


class Text(Record, tag="text", forbid_unknown_fields=True):
    text: str


class Reasoning(Record, tag="reasoning", forbid_unknown_fields=True):
    text: str


class ToolCall(Record, tag="tool-call", forbid_unknown_fields=True):
    id: Name
    name: Name
    arguments: str  # JSON text, as the model wrote it


class ToolResult(Record, tag="tool-result", forbid_unknown_fields=True):
    tool_call_id: Name
    content: "list[Block]"
    is_error: bool | None = None


Block = Text | Reasoning | ToolCall | ToolResult
