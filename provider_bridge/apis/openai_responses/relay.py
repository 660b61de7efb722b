"""Responses on both sides."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from provider_bridge.apis import ProviderRequest, replay
from provider_bridge.apis.counts import report_counts
from provider_bridge.apis.errors import ApiError
from provider_bridge.apis.history import fitting_call_id
from provider_bridge.apis.incoming import COUNT, NULL, OBJECT, OBJECTS, IncomingRequest
from provider_bridge.apis.openai_responses.decoder import LAST_EVENTS
from provider_bridge.apis.openai_responses.events import ID_MARK, Events
from provider_bridge.apis.openai_responses.item_writer import ACCEPTED_CALL_IDS
from provider_bridge.apis.openai_responses.options import ResponsesCompat
from provider_bridge.apis.relay import DONE, Event, Relay
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.raw_json import is_string
from provider_bridge.protocol.records import whole_characters
from provider_bridge.protocol.steps import BLOCKS_A_STEP, Steps

_DEVELOPER, _REASONING = b'"developer"', Raw(b'"reasoning"')
_OUR_ID = ID_MARK.encode()
_SEQUENCE_NUMBER = re.compile(rb'"sequence_number": ?(\d{1,15})')
_PASSED_HEADERS = (b"openai-beta", b"x-openai-internal-codex-responses-lite")  # they say how the body is to be read


class ResponsesRelay(Relay):
    reply_field = "output"
    # Only the first and last events hold the response object.
    markers = (b'"response"', b"error", b"[DONE]")

    def __init__(self, incoming: IncomingRequest, model: Model) -> None:
        super().__init__(incoming, model, incoming.field("max_output_tokens", COUNT))
        self._identity = {"model": self.model}
        self._last_taken = b""

    def rewrite(self, fields: dict[str, Any], route: Route, model: RouteModel) -> Steps[ProviderRequest]:
        compat: ResponsesCompat = model.compat or route.compat
        if model.max_tokens and not self.max_tokens:
            fields["max_output_tokens"] = model.max_tokens
        if not compat.supports_temperature:
            fields.pop("temperature", None)
            fields.pop("top_p", None)
        if model.reasoning_efforts or not compat.supports_reasoning_summary:
            self._set_reasoning(fields, compat, model)
        marks = (_OUR_ID, replay.PREFIX_JSON, *(() if compat.supports_developer_role else (_DEVELOPER,)))
        if memoryview(fields.get("input", NULL))[0] == ord("[") and any(mark in self.incoming.body for mark in marks):
            fields["input"] = []
            for number, item in enumerate(self.incoming.field("input", OBJECTS)):
                if _rewrite_item(item, compat):
                    fields["input"].append(item)
                if number % BLOCKS_A_STEP == 0:
                    yield
        sent = self.incoming.headers
        headers = {name.decode(): sent[name].decode("latin-1") for name in _PASSED_HEADERS if name in sent}
        return ProviderRequest("responses", headers=headers)

    def watch(self, event: Event) -> bool:
        if event is DONE:
            if self.has_finish_reason:
                self.succeed()
            return self.has_finish_reason  # before the last event, the SDKs would take it for a normal end
        inner, kind = event.get("response"), str(event.get("type"))
        response = inner if isinstance(inner, dict) else event
        if isinstance(response.get("id"), str):
            self._identity["id"] = whole_characters(response["id"])
        if counts := response.get("usage"):
            report_counts(self, counts)
        if (error := response.get("error") or event.get("error")) or kind in ("error", "response.failed"):
            raise self.failure(_error_object(error or (event if kind == "error" else {})))
        self.has_finish_reason |= kind in LAST_EVENTS
        return True

    def take(self) -> bytes:
        taken = super().take()
        self._last_taken = taken or self._last_taken
        return taken

    def error_event(self, error: ApiError) -> bytes:
        last = _SEQUENCE_NUMBER.match(self._last_taken, max(self._last_taken.rfind(b'"sequence_number"'), 0))
        return Events(self._identity, int(last[1]) + 1 if last else 0).failure(error)

    def _set_reasoning(self, fields: dict[str, Any], compat: ResponsesCompat, model: RouteModel) -> None:
        reasoning = self.incoming.field("reasoning", OBJECT) or {}
        asked = reasoning.get("effort")
        if spelling := model.reasoning_efforts.get("off" if asked == "none" else str(asked or model.default_effort)):
            reasoning["effort"] = spelling
        if not compat.supports_reasoning_summary:
            reasoning.pop("summary", None)
        if reasoning or fields.get("reasoning", NULL) != NULL:
            fields["reasoning"] = reasoning


def _error_object(error: Any) -> Any:
    """An error event has its fields either beside its own or under `error`."""
    if not isinstance(error, dict) or error.get("type") != "error":
        return error
    return error.get("error") or {name: error[name] for name in error.keys() - {"type", "sequence_number"}}


def _rewrite_item(item: dict[str, Any], compat: ResponsesCompat) -> bool:
    """Remove what the bridge made on another route. False leaves out the whole item."""
    is_ours = _OUR_ID in bytes(item.get("id", b""))
    if item.get("type") == _REASONING:
        return not (is_ours or bytes(item.get("encrypted_content", b"")).startswith(replay.PREFIX_JSON))
    if is_ours:
        del item["id"]
    if is_string(call_id := item.get("call_id", NULL)):
        item["call_id"] = fitting_call_id(msgspec.json.decode(call_id), ACCEPTED_CALL_IDS)
    if item.get("role") == Raw(_DEVELOPER) and "content" in item and not compat.supports_developer_role:
        item["role"] = "system"
    return True
