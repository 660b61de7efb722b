"""The parts of a message, in requests and replies alike.

Programs hold a block's long strings as `str`. The daemon holds a request's as the JSON that they came in
(`msgspec.Raw`), because it only passes them on, and decoding and encoding them would be most of its work.
"""

from typing import Generic, Literal, TypeVar

import msgspec

from provider_bridge.protocol.records import Name, Record

String = TypeVar("String", str, msgspec.Raw)
MediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]


class Text(Record, Generic[String], tag="text", forbid_unknown_fields=True):
    text: String


class Reasoning(Record, Generic[String], tag="reasoning", forbid_unknown_fields=True):
    text: String


class ToolCall(Record, Generic[String], tag="tool-call", forbid_unknown_fields=True):
    id: Name
    name: Name
    arguments: String  # JSON text, as the model wrote it


class Image(Record, Generic[String], tag="image", forbid_unknown_fields=True):
    """Always inline, since the daemon fetches no URL and reads no file for a request."""

    media_type: MediaType
    data: String  # base64
    detail: str | None = None  # OpenAI's hint on resolution


class ToolResult(Record, Generic[String], tag="tool-result", forbid_unknown_fields=True):
    tool_call_id: Name
    content: "list[Block[String]]"
    is_error: bool | None = None


Block = Text[String] | Reasoning[String] | Image[String] | ToolCall[String] | ToolResult[String]
ReplyBlock = Text[str] | Reasoning[str] | ToolCall[str]
