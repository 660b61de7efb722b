"""What a program sends and gets back: messages and the assembled reply."""

import base64
import os
import re
from dataclasses import dataclass

from provider_bridge.protocol import limits, requests
from provider_bridge.protocol.blocks import Image, MediaType, Reasoning, Text, ToolCall, ToolResult
from provider_bridge.protocol.chunks import FinishKind, Usage
from provider_bridge.protocol.failures import malformed, too_large
from provider_bridge.protocol.requests import FromTool, FromUser

Message = requests.Message[str]

_SIGNATURES: dict[MediaType, bytes] = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"(?s)RIFF....WEBP",
}


@dataclass(frozen=True)
class Reply:
    message: Message  # append it to the history to go on
    finish: FinishKind
    usage: Usage | None

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.message.content if isinstance(block, Text))

    @property
    def reasoning(self) -> str:
        return "".join(block.text for block in self.message.content if isinstance(block, Reasoning))

    @property
    def tool_calls(self) -> list[ToolCall[str]]:
        return [block for block in self.message.content if isinstance(block, ToolCall)]


def user(text: str, *images: Image[str]) -> Message:
    return Message(new_message_id(), "user", [*images, Text(text)], FromUser())


def tool_result(call: ToolCall[str], text: str, *images: Image[str], is_error: bool = False) -> Message:
    result = ToolResult(call.id, [Text(text), *images], is_error or None)
    return Message(new_message_id(), "user", [result], FromTool(call.id))


def image(source: str | os.PathLike[str] | bytes) -> Image[str]:
    """From a file's path, or from its bytes. The type is told by the content, since providers check that."""
    if isinstance(source, bytes):
        name, data = "The image", source
    else:
        with open(source, "rb") as file:
            name, data = os.fspath(source), file.read(limits.REQUEST_BYTES + 1)
    if len(data) > limits.REQUEST_BYTES:
        raise too_large(name, limits.REQUEST_BYTES)
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return Image(media_type, base64.b64encode(data).decode())
    raise malformed(f"{name} is not a PNG, JPEG, GIF or WebP image.")


def new_message_id() -> str:
    return os.urandom(12).hex()
