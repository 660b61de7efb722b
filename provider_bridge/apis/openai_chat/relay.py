"""Chat Completions on both sides."""

from typing import Any

import msgspec
from msgspec import Raw

from provider_bridge.apis import ProviderRequest, replay
from provider_bridge.apis.counts import merge_usage, report_counts
from provider_bridge.apis.history import fitting_call_id
from provider_bridge.apis.incoming import ANY, COUNT, NULL, OBJECT, OBJECTS, IncomingRequest
from provider_bridge.apis.openai_chat.decoder import FAILURES
from provider_bridge.apis.openai_chat.messages import ACCEPTED_IDS
from provider_bridge.apis.openai_chat.options import ChatCompat
from provider_bridge.apis.openai_chat.request_body import routing_fields
from provider_bridge.apis.openai_chat.thinking import thinking_fields
from provider_bridge.apis.openai_shared import error_event
from provider_bridge.apis.relay import DONE, Event, Relay
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.failures import CallFailed, explained
from provider_bridge.protocol.parsing import parse_part
from provider_bridge.protocol.raw_json import is_string
from provider_bridge.protocol.records import ABSENT
from provider_bridge.protocol.steps import BLOCKS_A_STEP, Steps


class _Outline(msgspec.Struct, gc=False):
    role: str
    reasoning_details: Raw = ABSENT


_OUTLINES = msgspec.json.Decoder(list[_Outline])
_TEXT: msgspec.json.Decoder[str | None] = msgspec.json.Decoder(str | None)
_MOST_ANSWERS = 1000
_CAPS = ("max_completion_tokens", "max_tokens")
_THINKING = ("thinking", "reasoning", "enable_thinking", "chat_template_kwargs")
_DEVELOPER, _ASSISTANT = Raw(b'"developer"'), Raw(b'"assistant"')


def wants_usage(incoming: IncomingRequest) -> bool:
    return bool((incoming.field("stream_options", OBJECT) or {}).get("include_usage"))


class ChatRelay(Relay):
    reply_field = "choices"
    # Inside a string a quote has a backslash before it, so the model's text rarely holds these.
    markers = (b'_tokens"', b"error")
    closing_markers = (b"[DONE]", b'_reason":"', b'_reason": "')
    error_event = staticmethod(error_event)

    def __init__(self, incoming: IncomingRequest, model: Model) -> None:
        super().__init__(incoming, model, incoming.field(_CAPS[0], COUNT) or incoming.field(_CAPS[1], COUNT))
        self.answers = min(max(incoming.field("n", COUNT) or 1, 1), _MOST_ANSWERS)
        self._answers_ended = 0
        self._hides_usage = False
        self._counts: dict[str, Any] = {}

    def rewrite(self, fields: dict[str, Any], route: Route, model: RouteModel) -> Steps[ProviderRequest]:
        compat: ChatCompat = model.compat or route.compat
        if max_tokens := self.max_tokens or model.max_tokens:
            for name in _CAPS:
                fields.pop(name, None)
            fields[compat.max_tokens_field] = max_tokens
        if not compat.supports_usage_in_streaming:
            fields.pop("stream_options", None)
        elif self.incoming.is_streamed and not wants_usage(self.incoming):
            self._hides_usage = True
            fields["stream_options"] = (self.incoming.field("stream_options", OBJECT) or {}) | {"include_usage": True}
        if not compat.supports_store:
            fields.pop("store", None)
        if fields.keys().isdisjoint(_THINKING):  # otherwise the caller speaks this vendor's own dialect
            self._set_thinking(fields, compat, model)
        for name, value in routing_fields(compat).items():
            fields.setdefault(name, value)
        if self._must_rewrite_messages(compat):
            fields["messages"] = messages = self.incoming.field("messages", OBJECTS)
            for number, message in enumerate(messages):
                _rewrite_message(message, compat, number)
                if number % BLOCKS_A_STEP == 0:
                    yield
        return ProviderRequest("chat/completions")

    def watch(self, event: Event) -> bool:
        if event is DONE:
            self.succeed()
            return True
        choices = [choice for choice in _listed(event.get("choices")) if isinstance(choice, dict)]
        for part in (event, event.get("x_groq"), *choices):
            if isinstance(part, dict) and isinstance(usage := part.get("usage"), dict):
                report_counts(self, merge_usage(self._counts, usage))
        for part in (event, *choices):
            if part.get("error"):
                raise self.failure(part["error"])
        if "error" in (event.get("object"), event.get("type")):  # it has nothing around it, as vLLM's
            raise self.failure(event)
        for reason in filter(None, (choice.get("finish_reason") for choice in choices)):
            if code := FAILURES.get(str(reason)):
                raise CallFailed(explained(code))
            self._answers_ended += 1
            self.has_finish_reason = self._answers_ended >= self.answers
        return not (self._hides_usage and event.get("usage") and not any(map(_says_something, choices)))

    def _set_thinking(self, fields: dict[str, Any], compat: ChatCompat, model: RouteModel) -> None:
        asked = self.incoming.field("reasoning_effort", _TEXT)
        if level := "off" if asked == "none" else asked or model.default_effort:
            fields.pop("reasoning_effort", None)
            fields |= thinking_fields(level, model.reasoning_efforts.get(level) or asked, compat)

    def _must_rewrite_messages(self, compat: ChatCompat) -> bool:
        if compat.requires_reasoning_content_on_assistant_messages:
            return True
        try:  # quicker than searching the body for these words
            messages = _OUTLINES.decode(self.incoming.fields.get("messages", NULL))
        except msgspec.ValidationError:
            return False  # the provider will say what is wrong
        has_own_roles, has_own_ids = not compat.supports_developer_role, compat.tool_call_id_format != "any"
        for message in messages:
            if message.role != "user" and (
                message.reasoning_details
                or (has_own_roles and message.role == "developer")
                or (has_own_ids and message.role == "tool")
            ):
                return True
        return False


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _says_something(choice: Event) -> bool:
    delta = choice.get("delta")
    return bool(choice.get("finish_reason")) or (
        isinstance(delta, dict) and any(delta[k] for k in delta if k != "role")
    )


def _rewrite_message(message: dict[str, Any], compat: ChatCompat, number: int) -> None:
    role = message.get("role")
    if role == _DEVELOPER and not compat.supports_developer_role:
        message["role"] = "system"
    if replay.PREFIX_JSON in bytes(message.get("reasoning_details", b"")):  # another route's
        del message["reasoning_details"]
    is_due = role == _ASSISTANT and compat.requires_reasoning_content_on_assistant_messages
    if is_due and message.get("reasoning_content", NULL) == NULL:
        message["reasoning_content"] = ""
    if accepted := ACCEPTED_IDS.get(compat.tool_call_id_format):
        if is_string(call_id := message.get("tool_call_id", NULL)):
            message["tool_call_id"] = fitting_call_id(msgspec.json.decode(call_id), accepted)
        if "tool_calls" in message:
            message["tool_calls"] = parse_part(ANY, message["tool_calls"], f"$.messages[{number}].tool_calls")
            for call in _listed(message["tool_calls"]):
                if isinstance(call, dict) and isinstance(call.get("id"), str):
                    call["id"] = fitting_call_id(call["id"], accepted)
