"""From a request's `system` and `messages` to the bridge's own messages."""

from typing import Annotated, Literal, cast, get_args

import msgspec
from msgspec import Raw

from provider_bridge.apis import replay
from provider_bridge.apis.anthropic.tool_reader import RELAYED_ONLY, StatedTool, Tools
from provider_bridge.apis.conversation import Blocks, Conversation
from provider_bridge.apis.incoming import IncomingRequest, cannot_honour
from provider_bridge.protocol import limits
from provider_bridge.protocol.blocks import Image, MediaType, Reasoning, Text, ToolCall
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.parsing import invalid_at, parse_part
from provider_bridge.protocol.raw_json import is_empty, is_given, is_string
from provider_bridge.protocol.records import ABSENT, Name, encode
from provider_bridge.protocol.requests import RawMessage
from provider_bridge.protocol.steps import BLOCKS_A_STEP, Steps

# Claude Code opens its system prompt with this note to Anthropic. It varies, which would defeat a prompt cache.
_ATTRIBUTION = b'"x-anthropic-billing-header:'
_BREAK = Text(Raw(rb'"\n\n"'))


class _Source(msgspec.Struct, gc=False):
    type: str
    media_type: str | None = None
    data: Raw = ABSENT
    content: Raw = ABSENT


class StatedBlock(msgspec.Struct, gc=False):
    """A block of any type."""

    type: str
    text: Raw = ABSENT
    thinking: Raw = ABSENT
    signature: str | None = None
    data: str | None = None
    id: Name | None = None
    name: Name | None = None
    input: Raw = ABSENT
    tool_use_id: Name | None = None
    content: Raw = ABSENT
    is_error: bool | None = None
    status: str | None = None
    source: _Source | str | None = None
    title: str | None = None
    context: str | None = None
    citations: Raw = ABSENT
    tool_name: str | None = None
    tool: StatedTool | None = None
    cache_control: Raw = ABSENT


_BlockList = Annotated[list[StatedBlock], msgspec.Meta(max_length=limits.BLOCKS_IN_A_MESSAGE)]
_BLOCKS = msgspec.json.Decoder(_BlockList)


class MessageConfig(msgspec.Struct, gc=False):
    effort: Name | None = None


class StatedMessage(msgspec.Struct, gc=False):
    role: Literal["system", "user", "assistant"]
    content: Raw = ABSENT
    clear_at: str | None = None
    output_config: MessageConfig | None = None


class MessageReader:
    def __init__(self, incoming: IncomingRequest, model: Model, tools: Tools) -> None:
        self.effort: str | None = None  # from the last system message that sets one
        self._incoming = incoming
        self._model = model
        self._tools = tools
        self._conversation = Conversation(model)
        self._weight = 0

    def read(self, system: Raw, messages: list[StatedMessage]) -> Steps[list[RawMessage]]:
        if not messages:
            raise invalid_at("$.messages", "Expected at least one message")
        for block in self._content(self._blocks(system, "$.system"), "$.system"):
            if type(block) is not Text or memoryview(block.text)[: len(_ATTRIBUTION)] != _ATTRIBUTION:
                self._conversation.system([block])
        last_user = next((at for at in reversed(range(len(messages))) if messages[at].role == "user"), 0)
        for number, message in enumerate(messages):
            role, content = message.role, message.content
            if role != "assistant" and self._conversation.reply:
                self._conversation.end_reply()
            if role != "system" and is_string(content) and not is_empty(content):
                self._weight += 2
                if role == "user":
                    self._conversation.user([Text(content)])
                else:
                    self._conversation.reply.append(Text(content))
            else:
                self._message(message, f"$.messages[{number}].content", is_past=number < last_user)
            if self._weight >= BLOCKS_A_STEP:
                self._weight = 0
                yield
        return self._conversation.messages("$.messages")

    def _message(self, message: StatedMessage, where: str, is_past: bool) -> None:
        blocks = self._blocks(message.content, where)
        if message.role == "assistant":
            self._assistant(blocks, where)
        elif message.role == "user":
            self._user(blocks, where)
        else:
            self._system(message, blocks, where, is_past)

    def _blocks(self, content: Raw, where: str) -> list[StatedBlock]:
        if is_string(content):
            self._weight += 1
            return [StatedBlock("text", content)]
        blocks: list[StatedBlock] = parse_part(_BLOCKS, content, where) if is_given(content) else []
        self._weight += 1 + len(blocks)
        for block in blocks:
            if block.cache_control and is_given(block.cache_control):
                self._incoming.drop("cache_control")
        return blocks

    def _system(self, message: StatedMessage, blocks: list[StatedBlock], where: str, is_past: bool) -> None:
        self.effort = (message.output_config and message.output_config.effort) or self.effort
        for number, block in enumerate(blocks):
            if block.tool and block.type == "tool_addition":
                self._tools.add(block.tool, f"{where[2:]}[{number}].tool")
            elif block.tool and block.type == "tool_removal":
                self._tools.remove(block.tool)
        content = self._content(blocks, where, ("tool_addition", "tool_removal"))
        if content and not (is_past and message.clear_at == "next_user_message"):
            self._conversation.system(_spaced(content))

    def _user(self, blocks: list[StatedBlock], where: str) -> None:
        for number, block in enumerate(blocks):
            if block.type == "tool_result":
                self._result(block, f"{where}[{number}]")
        content = self._content(blocks, where, ("tool_result",))
        if content or not blocks:
            self._conversation.user(_spaced(content))

    def _result(self, block: StatedBlock, where: str) -> None:
        if not block.tool_use_id:
            raise invalid_at(where, "A tool result needs `tool_use_id`")
        if block.status == "running":
            raise cannot_honour(f"{where[2:]}.status", RELAYED_ONLY, "Send the result once the tool has finished.")
        content: Blocks = [Text(block.content)]
        if not is_string(block.content):
            content = _spaced(self._content(self._blocks(block.content, f"{where}.content"), f"{where}.content"))
        self._conversation.tool_result(block.tool_use_id, content, block.is_error or block.status == "failed")

    def _assistant(self, blocks: list[StatedBlock], where: str) -> None:
        for number, block in enumerate(blocks):
            if block.type == "text":
                if not (is_string(block.text) and is_empty(block.text)):
                    self._conversation.reply.append(Text(block.text))
            elif block.type == "tool_use":
                if not (block.id and block.name):
                    raise invalid_at(f"{where}[{number}]", "A tool call needs `id` and `name`")
                self._tools.load(block.name)
                arguments = str(block.input, "utf-8") if is_given(block.input) else "{}"
                self._conversation.reply.append(ToolCall(block.id, block.name, Raw(encode(arguments))))
            elif block.type in ("thinking", "redacted_thinking"):
                if replayed := replay.unpack(block.signature or block.data, self._model):
                    self._conversation.replayed = replayed
                if not is_empty(block.thinking):
                    self._conversation.reply.append(Reasoning(block.thinking))
            elif block.type.endswith(("_tool_use", "_tool_result")):  # a server's own work, earlier in the conversation
                self._incoming.drop(block.type)
            else:
                raise cannot_honour(f"{where[2:]}[{number}].type", RELAYED_ONLY, "Send this block as text.")

    def _content(self, blocks: list[StatedBlock], where: str, read_apart: tuple[str, ...] = ()) -> Blocks:
        content: Blocks = []
        for number, block in enumerate(blocks):
            if block.type == "text":
                if not is_string(block.text):
                    raise invalid_at(f"{where}[{number}].text", "Expected `str`")
                content.append(Text(block.text))
            elif block.type not in read_apart:
                content += self._other(block, f"{where}[{number}]")
        return content

    def _other(self, block: StatedBlock, where: str) -> Blocks:
        if block.type == "image":
            return [_image(block.source, f"{where}.source")]
        if block.type == "tool_reference":
            self._tools.load(block.tool_name)
            return [_text(f"The tool {block.tool_name} is now available.")]
        if block.type in ("document", "search_result"):
            return self._document(block, where)
        raise cannot_honour(f"{where[2:]}.type", RELAYED_ONLY, "Send this block as text or an image.")

    def _document(self, block: StatedBlock, where: str) -> Blocks:
        source = block.source
        if isinstance(source, _Source) and source.type not in ("text", "content"):
            raise cannot_honour(
                f"{where[2:]}.source", RELAYED_ONLY, "Send the document's text, or its pages as images."
            )
        if is_given(block.citations):
            self._incoming.drop("citations")
        parts = self._blocks(source.data or source.content if isinstance(source, _Source) else block.content, where)
        if any(part.type not in ("text", "image") for part in parts):
            raise invalid_at(where, "A document holds only text and images")
        about = {"title": block.title, "source": source, "context": block.context}
        heading = "".join(f"\n{name}: {value}" for name, value in about.items() if isinstance(value, str))
        return [_text(f"<document>{heading}"), *self._content(parts, where), _text("</document>")]


def _text(text: str) -> Text[Raw]:
    return Text(Raw(encode(text)))


def _image(source: _Source | str | None, where: str) -> Image[Raw]:
    if not isinstance(source, _Source) or source.type != "base64" or source.media_type not in get_args(MediaType):
        raise invalid_at(where, "The bridge fetches no URL or file. Send a PNG, JPEG, GIF or WebP image as base64")
    return Image(cast(MediaType, source.media_type), source.data)


def _spaced(blocks: Blocks) -> Blocks:
    """Here each text block is a passage of its own, while other APIs run theirs together."""
    spaced = blocks[:1]
    for block in blocks[1:]:
        if type(block) is Text and type(spaced[-1]) is Text:
            spaced.append(_BREAK)
        spaced.append(block)
    return spaced
