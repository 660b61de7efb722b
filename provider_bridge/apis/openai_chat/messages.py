"""From a request's conversation to the `messages` of a chat completion."""

from collections.abc import Iterator

import msgspec

from provider_bridge.apis import replay
from provider_bridge.apis.conversation import data_url
from provider_bridge.apis.history import Fields, content_of, fitting_call_id, in_slices, marked_as_system, split_system
from provider_bridge.apis.openai_chat.options import ChatCompat
from provider_bridge.protocol import raw_json
from provider_bridge.protocol.blocks import Image, Reasoning, ToolCall
from provider_bridge.protocol.requests import FromModel, FromTool, RawMessage, RawRequest, images_of, text_of

ACCEPTED_IDS = {"openai": r".{1,40}", "mistral": r"[A-Za-z0-9]{9}"}


class _Replayed(msgspec.Struct, rename="camel"):
    """What the provider wants back with a reply of its own."""

    extra_content: dict[str, msgspec.Raw] = {}  # Gemini's, by call id
    reasoning_details: list[msgspec.Raw] = []  # OpenRouter's


_NOTHING_REPLAYED = _Replayed()
_STATE = msgspec.json.Decoder(replay.State[_Replayed])


def message_slices(request: RawRequest, compat: ChatCompat) -> Iterator[list[Fields]]:
    system, conversation = split_system(request)
    writer = _Writer(request, compat)
    if system:  # as one message, because many chat templates refuse a second
        yield [{"role": writer.system_role, "content": system}]
    yield from map(writer.write, in_slices(conversation))
    if rest := writer.after_results():
        yield rest


class _Writer:
    def __init__(self, request: RawRequest, compat: ChatCompat) -> None:
        self.system_role = "developer" if compat.supports_developer_role else "system"
        self._request = request
        self._compat = compat
        self._accepted_ids = ACCEPTED_IDS.get(compat.tool_call_id_format)
        self._tool_names: dict[str, str] = {}  # by call id
        self._is_after_result = False
        self._result_images: list[Fields] = []

    def write(self, messages: list[RawMessage]) -> list[Fields]:
        written: list[Fields] = []
        for message in messages:
            if type(message.source) is FromTool:
                written.append(self._result(message, message.source.call_id))
                continue
            fields = self._assistant(message) if message.role == "assistant" else self._prompt(message)
            if self._is_after_result:
                written += self.after_results(is_user_next=fields["role"] == "user")
            written.append(fields)
        return written

    def after_results(self, is_user_next: bool = False) -> list[Fields]:
        """A tool message holds only text, and nothing may come between a turn's results, so their images follow."""
        images, self._result_images, self._is_after_result = self._result_images, [], False
        written: list[Fields] = []
        if (images or is_user_next) and self._compat.requires_assistant_after_tool_result:
            written.append({"role": "assistant", "content": "I have the results."})
        if images:
            written.append({"role": "user", "content": images})
        return written

    def _prompt(self, message: RawMessage) -> Fields:
        if message.role == "user":
            return {"role": "user", "content": content_of(message.content, "text", _image)}
        if self._compat.supports_later_system_messages:
            return {"role": self.system_role, "content": text_of(message.content)}
        return {"role": "user", "content": marked_as_system(text_of(message.content))}

    def _result(self, message: RawMessage, call_id: str) -> Fields:
        self._is_after_result = True
        sent_id, text = self._id(call_id), text_of(message.content)
        fields = {"role": "tool", "tool_call_id": sent_id, "content": text}
        if images := [_image(image) for image in images_of(message.content)]:
            self._result_images += [{"type": "text", "text": f"From the result of tool call {sent_id}:"}, *images]
            if raw_json.is_empty(text):
                fields["content"] = "The result is an image, which follows."
        if self._compat.requires_tool_result_name and call_id in self._tool_names:
            fields["name"] = self._tool_names[call_id]
        return fields

    def _assistant(self, message: RawMessage) -> Fields:
        compat, replayed = self._compat, self._replayed(message)
        fields: Fields = {"role": "assistant", "content": text_of(message.content)}
        if compat.requires_reasoning_content_on_assistant_messages:
            fields["reasoning_content"] = _reasoning(message)
        if compat.requires_thinking_as_text and not raw_json.is_empty(reasoning := _reasoning(message)):
            fields["content"] = raw_json.joined([reasoning, fields["content"]], rb"\n\n")
        if replayed.reasoning_details:
            fields["reasoning_details"] = replayed.reasoning_details
        if calls := [block for block in message.content if type(block) is ToolCall]:
            fields["tool_calls"] = [self._call(call, replayed.extra_content.get(call.id)) for call in calls]
        return fields

    def _call(self, call: ToolCall[msgspec.Raw], extra_content: msgspec.Raw | None) -> Fields:
        self._tool_names[call.id] = call.name
        function = {"name": call.name, "arguments": "{}" if raw_json.is_empty(call.arguments) else call.arguments}
        fields: Fields = {"id": self._id(call.id), "type": "function", "function": function}
        if extra_content:
            fields["extra_content"] = extra_content
        return fields

    def _id(self, call_id: str) -> str:
        return fitting_call_id(call_id, self._accepted_ids) if self._accepted_ids else call_id

    def _replayed(self, message: RawMessage) -> _Replayed:
        source = message.source
        if type(source) is not FromModel or not source.replay_state or source.provider != self._request.provider:
            return _NOTHING_REPLAYED
        try:
            replayed = _STATE.decode(source.replay_state).response
        except msgspec.ValidationError:
            return _NOTHING_REPLAYED  # from a time when DSH or another API served this provider
        if source.model != self._request.model:
            replayed.reasoning_details = []  # a gateway's other model may be another vendor's, which refuses them
        return replayed


def _image(image: Image[msgspec.Raw]) -> Fields:
    url = data_url(image)
    return {"type": "image_url", "image_url": {"url": url, **({"detail": image.detail} if image.detail else {})}}


def _reasoning(message: RawMessage) -> msgspec.Raw:
    return raw_json.joined([block.text for block in message.content if type(block) is Reasoning])
