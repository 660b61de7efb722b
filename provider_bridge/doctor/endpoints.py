"""Trying each direct route's endpoint with `GET /models`, which costs no tokens."""

from pathlib import Path

import trio

from provider_bridge.apis.routes import Route
from provider_bridge.findings import Finding, edit, edit_private, fault, ok, warning
from provider_bridge.protocol.failures import CallFailed, Failure
from provider_bridge.settings import paths
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.masking import masked_model, masked_url
from provider_bridge.sources.direct.discovery import list_models
from provider_bridge.sources.direct.endpoint import Endpoint
from provider_bridge.sources.direct.transport import Transport
from provider_bridge.wire.pump import Pump

Answer = set[str] | Failure  # the ids of the models, or why there are none

_NO_SUCH_OPERATION = (400, 404, 405, 501)


def ask_all(routes: list[Route], keys: Keys) -> dict[str, Answer]:
    """Asks concurrently, and returns each answer by its route's id. A route with no usable key is left out."""
    answers: dict[str, Answer] = {}

    async def ask(transport: Transport, route: Route) -> None:
        try:
            answers[route.id] = {model.id for model in await list_models(transport, Endpoint(route, keys))}
        except CallFailed as error:
            if not error.code.endswith("_CREDENTIAL"):
                answers[route.id] = error.failure

    async def main() -> None:
        async with trio.open_nursery() as background:
            pump = Pump()
            transport = Transport(pump)
            background.start_soon(pump.run)
            background.start_soon(transport.run)
            async with trio.open_nursery() as asking:
                for route in routes:
                    asking.start_soon(ask, transport, route)
            background.cancel_scope.cancel()

    trio.run(main)
    return answers


def judge(name: str, route: Route, answer: Answer, config: Path) -> Finding:
    url = masked_url(route.base_url)
    if isinstance(answer, set):
        # Ollama lists llama3.2 as llama3.2:latest, and Gemini puts models/ before an id.
        listed = answer | {model.removesuffix(":latest").removeprefix("models/") for model in answer}
        if unlisted := [masked_model(model.id) for model in route.models if model.id not in listed]:
            return warning(name, f"{url} answers, but does not list {', '.join(unlisted)}.", edit(config))
        return ok(name, f"{url} answers. Models listed: {len(answer):,}.")

    if answer.status in _NO_SUCH_OPERATION or answer.code == "MALFORMED_RESPONSE":
        message = f"{url} answers, but has no list of models"
        if route.discover:
            return fault(name, f"{message}, which `discover` needs. Check baseURL, or list them.", edit(config))
        return ok(name, f"{message}, so only a call can prove the key and the rest of the URL.")
    is_about_key = answer.code in ("AUTH", "QUOTA") and route.api_key_env
    fix = edit_private(paths.keys_file()) if is_about_key else edit(config)
    # A key that may not list models may still call them.
    report = warning if answer.code == "RATE_LIMIT" or (answer.status == 403 and not route.discover) else fault
    return report(name, f"{url}: {answer.message} ({answer.code})", fix)
