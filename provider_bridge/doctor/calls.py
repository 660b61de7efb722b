"""`doctor --call`: one tiny call to each provider through the daemon, which proves its address, key and model."""

from typing import NamedTuple

import trio

from provider_bridge.client.asynchronous import Client
from provider_bridge.errors import BridgeError
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.failures import failed
from provider_bridge.settings.schema import Settings

_PROMPT = "Reply with: OK"
_MAX_TOKENS = 16  # the least that OpenAI's Responses API takes
_TIMEOUT_SECONDS = 90  # a local server may have to load the model first
_LEAST_EFFORTS = ("off", "none", "minimal", "low")


class Call(NamedTuple):
    model: Model
    error: BridgeError | None


async def call_all(socket_path: str, settings: Settings) -> dict[str, Call]:
    """Calls concurrently, and returns each call by its provider's id."""
    client, calls = Client(socket_path), {}

    async def call(model: Model) -> None:
        calls[model.provider_id] = Call(model, await _error_of_call(client, model))

    models = (await client.catalog()).models
    chosen: dict[str, Model] = {}
    for model in settings.default.among(models) + models:
        chosen.setdefault(model.provider_id, model)  # the default, or else the provider's first
    async with trio.open_nursery() as nursery:
        for model in chosen.values():
            nursery.start_soon(call, model)
    return calls


async def _error_of_call(client: Client, model: Model) -> BridgeError | None:
    efforts = [effort.id for effort in model.reasoning.efforts] if model.reasoning else []
    effort = next((least for least in _LEAST_EFFORTS if least in efforts), None)
    with trio.move_on_after(_TIMEOUT_SECONDS):
        try:
            await client.complete(_PROMPT, model=model, max_tokens=_MAX_TOKENS, reasoning_effort=effort)
        except BridgeError as error:
            return None if error.code == "EMPTY_RESPONSE" else error  # a model may spend so few tokens on thinking
        return None
    return failed("TIMEOUT", f"It did not answer within {_TIMEOUT_SECONDS} s.")
