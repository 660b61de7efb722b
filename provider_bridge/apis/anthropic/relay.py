"""Messages on both sides."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from msgspec import Raw

from provider_bridge.apis import ProviderRequest, replay
from provider_bridge.apis.anthropic.errors import error_event
from provider_bridge.apis.anthropic.messages import ACCEPTED_IDS
from provider_bridge.apis.anthropic.options import MessagesCompat
from provider_bridge.apis.anthropic.request_body import SAMPLING, default_max_tokens
from provider_bridge.apis.anthropic.thinking import thinking_fields
from provider_bridge.apis.anthropic.usage import report_usage
from provider_bridge.apis.history import fitting_call_id
from provider_bridge.apis.incoming import COUNT, OBJECTS, IncomingRequest
from provider_bridge.apis.relay import Event, Relay
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.parsing import parse_part
from provider_bridge.protocol.raw_json import is_string
from provider_bridge.protocol.steps import BLOCKS_A_STEP, Steps

COUNT_TOKENS = "/count_tokens"


class MessagesRelay(Relay):
    reply_field = "content"
    markers = (b"message_", b"error")
    error_event = staticmethod(error_event)

    def __init__(self, incoming: IncomingRequest, model: Model) -> None:
        super().__init__(incoming, model, incoming.field("max_tokens", COUNT))
        self._counts: dict[str, Any] = {}

    def rewrite(self, fields: dict[str, Any], route: Route, model: RouteModel) -> Steps[ProviderRequest]:
        compat: MessagesCompat = model.compat or route.compat
        if self.max_tokens is None:
            fields["max_tokens"] = default_max_tokens(model)
        if compat.supports_temperature is False:
            for name in SAMPLING:
                fields.pop(name, None)
        # A caller who sets one of these has decided, or has asked for what thinking would make the provider refuse.
        if model.default_effort and fields.keys().isdisjoint(("thinking", "output_config", "tool_choice", *SAMPLING)):
            fields |= thinking_fields(model.default_effort, self.max_tokens or default_max_tokens(model), route, model)
        return (yield from self._request("messages", fields))

    def watch(self, event: Event) -> bool:
        message, delta = event.get("message"), event.get("delta")
        report_usage(self, self._counts, (message if isinstance(message, dict) else event).get("usage"))
        if event.get("error") or event.get("type") == "error":
            raise self.failure(event.get("error") or event)
        if isinstance(delta, dict) and delta.get("stop_reason"):
            self.has_finish_reason = True
        if event.get("type") == "message_stop":
            self.succeed()
        return True

    def _request(self, path: str, fields: dict[str, Any]) -> Steps[ProviderRequest]:
        incoming = self.incoming
        if replay.PREFIX_JSON in incoming.body:
            fields["messages"] = yield from _without_our_thinking(incoming.field("messages", OBJECTS))
        passed = ((name, value) for name, value in incoming.headers.items() if name.startswith(b"anthropic-"))
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in passed}
        query = "?beta=true" if ("beta", "true") in parse_qsl(incoming.query) else ""  # the rest might hold a key
        return ProviderRequest(path + query, headers=headers)


class CountingRelay(MessagesRelay):
    """The route's settings are for generating, and this operation refuses fields that it does not know."""

    reply_field = "input_tokens"
    is_billed = False

    def encode(self, route: Route, model: RouteModel, secrets: Sequence[str]) -> Steps[ProviderRequest]:
        return super().encode(msgspec.structs.replace(route, extra_body={}), model, secrets)

    def rewrite(self, fields: dict[str, Any], route: Route, model: RouteModel) -> Steps[ProviderRequest]:
        return self._request(f"messages{COUNT_TOKENS}", fields)


def _without_our_thinking(messages: list[dict[str, Any]]) -> Steps[list[dict[str, Any]]]:
    """The conversation began on a translated route, whose signatures and tool call ids this provider would refuse."""
    weight = 0
    for number, message in enumerate(messages):
        if "content" not in message or is_string(message["content"]):
            continue
        blocks = parse_part(OBJECTS, message["content"], f"$.messages[{number}].content")
        message["content"] = [_with_fitting_id(block) for block in blocks if not _is_ours(block)]
        if blocks and not message["content"]:
            message.clear()
        if (weight := weight + 1 + len(blocks)) >= BLOCKS_A_STEP:
            weight = 0
            yield
    return list(filter(None, messages))


def _is_ours(block: dict[str, Raw]) -> bool:
    return bytes(block.get("signature") or block.get("data") or b"").startswith(replay.PREFIX_JSON)


def _with_fitting_id(block: dict[str, Any]) -> dict[str, Any]:
    for name in ("id", "tool_use_id"):
        if name in block and is_string(block[name]):
            block[name] = fitting_call_id(msgspec.json.decode(block[name]), ACCEPTED_IDS)
    return block
