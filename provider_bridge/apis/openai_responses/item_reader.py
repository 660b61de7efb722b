"""From a request's `input` items to the bridge's messages."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Raw

from provider_bridge.apis import replay
from provider_bridge.apis.conversation import Blocks, Conversation, image_from_url
from provider_bridge.apis.incoming import IncomingRequest, cannot_honour
from provider_bridge.apis.openai_responses.tools import Declared, Toolbox, custom_arguments
from provider_bridge.protocol import limits, raw_json
from provider_bridge.protocol.blocks import Reasoning, Text, ToolCall
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.parsing import invalid_at, parse_part
from provider_bridge.protocol.raw_json import is_empty, is_given, is_string
from provider_bridge.protocol.records import ABSENT
from provider_bridge.protocol.requests import RawMessage
from provider_bridge.protocol.steps import BLOCKS_A_STEP, Steps

RELAYED_ONLY = "the model's route does not speak Responses"
STATELESS = "the bridge stores no conversation"
SEND_IT_ALL = "Send the whole conversation in `input`, with `store: false`."

# What another route's built-in tools left behind. The answers that they led to are still in the conversation.
_TRACES = {
    "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_list_tools",
    "mcp_call", "tool_search_call", "tool_search_output",
}  # fmt: skip


class _Part(msgspec.Struct, gc=False):
    type: str
    text: Raw = ABSENT
    refusal: Raw = ABSENT
    encrypted_content: Raw = ABSENT  # in an agent's message: plain text, unless OpenAI's model wrote it
    image_url: Raw = ABSENT
    detail: str | None = None


class Item(msgspec.Struct, gc=False):
    """Of any type, because a message need not state its own."""

    type: str | None = None
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Raw = ABSENT
    summary: Raw = ABSENT
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Raw = ABSENT
    input: Raw = ABSENT
    output: Raw = ABSENT
    tools: Raw = ABSENT


_PARTS = msgspec.json.Decoder(Annotated[list[_Part], msgspec.Meta(max_length=limits.BLOCKS_IN_A_MESSAGE)])
_CIPHERTEXT = b'"gAAAAA'  # how OpenAI's starts
_TOOLS = msgspec.json.Decoder(list[Declared])


class ItemReader:
    def __init__(self, incoming: IncomingRequest, model: Model, toolbox: Toolbox) -> None:
        self._incoming = incoming
        self._model = model
        self._toolbox = toolbox
        self._conversation = Conversation(model)
        self._weight = 0

    def read(self, instructions: Raw, items: Iterable[Item]) -> Steps[list[RawMessage]]:
        if is_given(instructions) and not is_empty(instructions):
            self._conversation.system(self._blocks(instructions, "$.instructions"))
        for number, item in enumerate(items):
            self._read_item(item, f"$.input[{number}]")
            self._weight += 1
            if self._weight >= BLOCKS_A_STEP:
                self._weight = 0
                yield
        return self._conversation.messages("$.input")

    def _read_item(self, item: Item, where: str) -> None:
        match item.type or ("item_reference" if item.id and not item.role else "message"):
            case "message":
                self._message(item, where)
            case "agent_message":  # between Codex and its subagents
                self._conversation.end_reply()
                self._conversation.user(self._blocks(item.content, f"{where}.content"))
            case "reasoning":
                self._reasoning(item, where)
            case "function_call" | "custom_tool_call":
                self._call(item, where)
            case "function_call_output" | "custom_tool_call_output":
                if not item.call_id:
                    raise invalid_at(where, "A tool's output needs `call_id`")
                self._conversation.end_reply()
                self._conversation.tool_result(item.call_id, self._blocks(item.output, f"{where}.output"))
            case "additional_tools" | "tool_search_output" if item.tools:
                self._toolbox.add(parse_part(_TOOLS, item.tools, f"{where}.tools"), f"{where}.tools")
            case "item_reference":
                raise cannot_honour("item_reference", STATELESS, SEND_IT_ALL)
            case kind if kind in _TRACES:
                self._incoming.drop(f"input.{kind}")
            case _:
                problem = f"This type of item cannot be sent, because {RELAYED_ONLY}. Send what it holds as a message"
                raise invalid_at(f"{where}.type", problem)

    def _message(self, item: Item, where: str) -> None:
        blocks = self._blocks(item.content, f"{where}.content")
        if item.role == "assistant":
            self._conversation.reply += (
                block for block in blocks if type(block) is not Text or not is_empty(block.text)
            )
        elif item.role:
            self._conversation.end_reply()
            (self._conversation.user if item.role == "user" else self._conversation.system)(blocks)
        else:
            raise invalid_at(where, "A message needs `role`")

    def _reasoning(self, item: Item, where: str) -> None:
        parts = self._blocks(item.content, f"{where}.content") or self._blocks(item.summary, f"{where}.summary")
        texts = [part.text for part in parts if type(part) is Text and not is_empty(part.text)]
        replayed = replay.unpack(item.encrypted_content, self._model)
        if replayed and self._conversation.replayed:
            self._conversation.end_reply()
        self._conversation.replayed = replayed or self._conversation.replayed
        if texts:
            self._conversation.reply.append(Reasoning(raw_json.joined(texts, rb"\n\n")))
        elif replayed and self._conversation.reply:  # a stream's replay state comes last
            self._conversation.end_reply()

    def _call(self, item: Item, where: str) -> None:
        is_custom = item.type == "custom_tool_call"
        text = item.input if is_custom else item.arguments
        if not (item.call_id and item.name and is_string(text)):
            field = "input" if is_custom else "arguments"
            raise invalid_at(where, f"A tool call needs `call_id`, `name` and `{field}`, each a string")
        name = self._toolbox.function_name(item.name, item.namespace)
        self._conversation.reply.append(ToolCall(item.call_id, name, custom_arguments(text) if is_custom else text))

    def _blocks(self, content: Raw, where: str) -> Blocks:
        if is_string(content):
            return [Text(content)]
        blocks: Blocks = []
        for part in parse_part(_PARTS, content, where) if is_given(content) else ():
            if is_string(text := part.text or part.refusal) or (
                is_string(text := part.encrypted_content) and not bytes(text).startswith(_CIPHERTEXT)
            ):
                blocks.append(Text(text))
            elif part.type == "input_image":
                detail = None if part.detail in ("auto", "original") else part.detail  # only Responses has the second
                blocks.append(image_from_url(part.image_url, detail, f"{where}[{len(blocks)}].image_url"))
            else:
                problem = f"Only text and images can be sent, because {RELAYED_ONLY}. Send this part as text"
                raise invalid_at(f"{where}[{len(blocks)}]", problem)
        self._weight += len(blocks)
        return blocks
